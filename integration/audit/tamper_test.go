package audit

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/audit"
	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

// replace is SQL that edits the text in a bytea column.
func replace(column, old, with string) string {
	return column + " = decode(replace(encode(" + column + ", 'escape'), '" + old + "', '" + with + "'), 'escape')"
}

func (s *shelf) record(t *testing.T, id string) *store.Record {
	t.Helper()
	records, err := s.Records(t.Context(), store.Filter{IDs: []string{id}})
	require.NoError(t, err)
	require.Len(t, records, 1)
	return records[0]
}

func requireFinding(t *testing.T, findings []audit.Finding, prefix string) {
	t.Helper()
	require.Contains(t, "\n"+strings.Join(outline(findings), "\n"), "\n"+prefix)
}

func TestRebuildMendsWhateverIsDoneToTheRows(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	const (
		items = "UPDATE response_items SET "
		item1 = " WHERE response_id = $1 AND output_index = 1"
		row   = "UPDATE responses SET "
		byID  = " WHERE id = $1"

		unfinished = "status = 'in_progress', ended_at = NULL, rule = NULL, event_count = NULL, response = NULL"
	)
	for sql, want := range map[string]string{
		items + "status = 'completed'" + item1:                    "error wrong_item 1 response_items.status: completed -> incomplete @finish",
		items + "status = 'x' WHERE response_id = $1":             "error wrong_item 0 response_items.status: x -> completed @call",
		items + "type = 'message'" + item1:                        "error wrong_item 1 response_items.type: message -> function_call",
		items + replace("item", "tide", "ride") + item1:           `error wrong_item 1 response_items.item.name: "ride" -> "tide"`,
		items + "item = 'junk'" + item1:                           "error wrong_item 1 response_items.item: junk -> {",
		items + "output_index = -1" + item1:                       "error wrong_item -1 response_items: incomplete function_call -> (none)",
		"DELETE FROM response_items WHERE response_id = $1":       "error wrong_item 0 response_items: (none) -> completed message",
		"INSERT INTO response_items VALUES ($1, 2, 'a', 'b', '')": "error wrong_item 2 response_items: b a -> (none)",
		row + "status = 'completed'" + byID:                       "error wrong_row responses.status: completed -> incomplete @finish",
		row + "rule = NULL" + byID:                                "error wrong_row responses.rule: (none) -> length",
		row + "rule = 'abandoned'" + byID:                         "error wrong_row responses.rule: abandoned -> length",
		row + "event_count = 3" + byID:                            "error wrong_row responses.event_count: 3 -> 14",
		row + "response = NULL" + byID:                            "error wrong_row responses.response: (none) -> {",
		row + `response = '\x01ff'` + byID:                        "error wrong_row responses.response: (undecodable",
		row + replace("response", "now.", "NOW.") + byID:          "error wrong_row responses.response.output[0].content[0].text",
		row + "model = 'other', store = false" + byID:             "error wrong_row responses.model: other -> scripted",
		row + "metadata_digests = NULL" + byID:                    "error wrong_row responses.metadata_digests",
		row + "created_at = 'infinity'" + byID:                    "error wrong_row responses.created_at",

		row + unfinished + byID: "error wrong_row responses.status: in_progress -> incomplete",
	} {
		t.Run(sql, func(t *testing.T) {
			id := s.put(t, events.Request{Metadata: map[string]string{"k": "v"}}, cutCall...)
			before := s.record(t, id)
			require.Empty(t, s.explain(t, id).Findings)

			testkit.Exec(t, s.url, sql, id)
			requireFinding(t, s.explain(t, id).Findings, want)
			require.Equal(t, audit.RebuildSummary{Responses: 1, Restored: 1}, s.rebuild(t, id))
			require.Equal(t, before, s.record(t, id))
			require.Equal(t, audit.RebuildSummary{Responses: 1}, s.rebuild(t, id))
		})
	}
}

func TestADamagedLogIsReportedAndNeverRewritten(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	const (
		hot    = "UPDATE log_hot SET "
		sealed = "UPDATE log_sealed SET "
		all    = " WHERE response_id = $1"
		third  = all + " AND first_delta = 3"

		wrongEnding = `error wrong_event response.incomplete_details: {"reason":"max_output_tokens"} -> null @call`
	)
	for sql, want := range map[string]string{
		hot + replace("deltas", "length", "finish") + all:      wrongEnding,
		hot + replace("deltas", "now", "NOW") + all:            `error wrong_event 0 delta: " now." -> " NOW." @text`,
		hot + replace("events", " now.", " NOW.") + third:      "error wrong_sum 0",
		hot + replace("events", " now.", " NOW.") + all:        `error wrong_event 0 delta: " NOW." -> " now." @text`,
		hot + replace("events", `"delta":`, `"delta"`) + third: "error unreadable",
		hot + `deltas = '\x0001ff'` + third:                    "error damaged_log log.deltas",
		hot + "events = ''" + third:                            "error damaged_log log.events",
		hot + "event_count = 7" + third:                        "error damaged_log log.event_count: 7 -> 1",
		hot + "first_sequence = 99" + third:                    "error damaged_log log.first_sequence",
		hot + "deltas = deltas || '\\x0100'::bytea" + all:      "error damaged_log log.first_delta",
		"DELETE FROM log_hot" + third:                          "error damaged_log log.first_delta: 4 -> 3",
		"DELETE FROM log_hot" + all + " AND first_delta = 6":   "error missing_ending",
		"DELETE FROM log_hot" + all:                            "error damaged_log log",
		"INSERT INTO log_sealed SELECT * FROM log_hot" + third: "error damaged_log log.first_delta: 3 -> 4",
		"UPDATE responses SET request = '' WHERE id = $1":      "error damaged_log responses.request",
		sealed + "events = substring(events FOR 100)" + all:    "error damaged_log log.events",
		sealed + replace("deltas", "length", "finish") + all:   "error wrong_row responses.rule: length -> short_call @call",
		sealed + "deltas = deltas || '\\x0100'::bytea" + all:   "error damaged_log log.deltas: 8 -> 7",
		"DELETE FROM log_sealed" + all:                         "error damaged_log log",
	} {
		t.Run(sql, func(t *testing.T) {
			id := s.put(t, events.Request{}, cutCall...)
			if strings.Contains(sql, "log_sealed") && !strings.HasPrefix(sql, "INSERT") {
				s.seal(t)
			}
			require.Empty(t, s.explain(t, id).Findings)

			testkit.Exec(t, s.url, sql, id)
			damaged := s.record(t, id)
			requireFinding(t, s.explain(t, id).Findings, want)
			require.Equal(t, audit.RebuildSummary{Responses: 1, Left: 1}, s.rebuild(t, id))
			require.Equal(t, damaged, s.record(t, id))
			require.NoError(t, s.SoftDelete(t.Context(), "default", id)) // so that no later case seals it
		})
	}
}

func TestAChangedLogIsAnErrorUnderEveryFoldVersion(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	id := s.put(t, events.Request{}, cutCall...)
	testkit.Exec(t, s.url, "UPDATE log_hot SET "+replace("deltas", "length", "finish"))
	// Zero is a version that was left unset, and counts as the first.
	for _, version := range []int{0, 1} {
		testkit.Exec(t, s.url, "UPDATE responses SET fold_version = $1", version)
		report := s.explain(t, id)
		require.False(t, report.Clean)
		requireFinding(t, report.Findings, "error wrong_event")
	}
}

func TestAResponseOfANewerFoldVersionIsNeitherPassedNorRebuilt(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	id := s.put(t, events.Request{}, cutCall...)
	testkit.Exec(t, s.url, "UPDATE responses SET fold_version = 999")
	report := s.explain(t, id)
	require.False(t, report.Clean)
	require.Len(t, report.Findings, 1)
	requireFinding(t, report.Findings, "error other_fold responses.fold_version: 999")

	before := s.record(t, id)
	require.Equal(t, audit.RebuildSummary{Responses: 1, Left: 1}, s.rebuild(t, id))
	require.Equal(t, before, s.record(t, id))
}

func TestARunningResponseIsCheckedButLeftToItsProjector(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	for committed := range len(cutCall) {
		report := s.explain(t, s.put(t, events.Request{Background: true}, cutCall[:committed]...))
		require.Empty(t, report.Findings)
		require.Nil(t, report.Verdict)
	}
	id := s.put(t, events.Request{}, cutCall[:2]...)
	testkit.Exec(t, s.url, "UPDATE response_items SET status = 'completed' WHERE response_id = $1", id)
	requireFinding(t, s.explain(t, id).Findings, "error wrong_item 0 response_items.status: completed -> in_progress @text")
	require.Equal(t, audit.RebuildSummary{Responses: 1, Left: 1}, s.rebuild(t, id))
}

func TestCommitsSealsAndErasuresDuringAnAuditAreNoFinding(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	ctx, stop := context.WithCancel(t.Context())
	var (
		auditor sync.WaitGroup
		seen    int
	)
	defer auditor.Wait()
	defer stop()
	auditor.Go(func() {
		for ctx.Err() == nil {
			summary, err := audit.Sweep{Store: s.Store}.Audit(t.Context(), func(r *audit.Report) { assert.Empty(t, r.Findings) })
			assert.NoError(t, err)
			seen += summary.Responses
		}
	})
	for range 25 {
		id := s.put(t, events.Request{}, cutCall...)
		s.seal(t)
		testkit.Exec(t, s.url, "UPDATE responses SET erase_at = now() WHERE id < $1", id)
		_, err := s.Erase(t.Context(), 10)
		require.NoError(t, err)
	}
	stop()
	auditor.Wait()
	require.Positive(t, seen)
}
