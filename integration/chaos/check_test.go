package chaos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/apikey"
	"respool/internal/testkit"
	"respool/projector/fold"
	"respool/store"
)

// A record is what Postgres stores of one accepted response.
type record struct {
	ID   string
	Rule fold.Rule
	// Rows is the count of events in all its rows. Reading the log would pass over
	// a second writer's, or those beyond a gap.
	Rows int

	prompt prompt
	deltas []events.Delta
	// runs is how often the MCP server has run each call of any response, by its arguments.
	runs     map[string]int
	events   []events.Event
	resource *events.Response
}

// readRecords reads every response that was ever accepted, whether or not a client knows of it.
func readRecords(t testing.TB, url string) []record {
	records := testkit.Query[[]record](t, url, `
		SELECT json_agg(r) FROM (
			SELECT id, rule, (SELECT sum(event_count) FROM log WHERE response_id = id) AS rows FROM responses ORDER BY id
		) r`)
	s, err := store.Open(t.Context(), url)
	require.NoError(t, err)
	defer s.Close()
	for i := range records {
		r := &records[i]
		turns, err := s.Turns(t.Context(), apikey.DefaultTenant, []string{r.ID})
		require.NoError(t, err)
		require.Len(t, turns, 1)
		r.prompt, err = parsePrompt(turns[0].Input[0].Text())
		require.NoError(t, err)
		r.deltas = readDeltas(t, s, r.ID)
		r.events, err = s.Events(t.Context(), r.ID, 0) // every log here is within one page
		require.NoError(t, err)
		r.resource, err = s.Response(t.Context(), apikey.DefaultTenant, r.ID)
		require.NoError(t, err)
	}
	return records
}

func readDeltas(t testing.TB, s *store.Store, id string) (deltas []events.Delta) {
	stored, err := s.Records(t.Context(), store.Filter{IDs: []string{id}})
	require.NoError(t, err)
	require.Len(t, stored, 1)
	for _, row := range stored[0].Log {
		deltas = append(deltas, row.Deltas...)
	}
	return deltas
}

// describeAttempts says how each attempt closed, for the report of a wrong ending.
func (r *record) describeAttempts() (lines []string) {
	for _, delta := range r.deltas {
		if delta.Kind == events.KindClose || delta.Kind == events.KindLost {
			lines = append(lines, cmp.Or(delta.Reason, delta.Text, "lost"))
		}
	}
	return lines
}

// The ways in which a response can break a promise.
var (
	errLost     = errors.New("a client was given a response that is not stored")
	errLog      = errors.New("the log is not whole")
	errSighting = errors.New("a client saw something else than is stored")
	errText     = errors.New("the output is not the engine's")
	errEnding   = errors.New("the status is not the one that its prompt calls for")
)

// A tally counts responses that passed the check.
type tally struct {
	// Whole ones have all of the engine's output, and Crashers are the requests that crash engines, which have failed.
	Whole, Crashers int
	// Abandoned ones are foreground streams whose id no client learned, and which were cancelled for want of a reader.
	Abandoned int
	// Interrupted ones are loops that have failed, because a call with effects was interrupted.
	Interrupted int
	// Calls is how many of the whole ones call the client's tool, and Loops how many call the MCP server.
	Calls, Loops int
	MCP          callTally
	// Unclaimed ones are those whose POST got no reply.
	Unclaimed      int
	Events, Pauses int
}

func (sum *tally) add(r *record) {
	switch {
	case r.resource.Status == events.Cancelled:
		sum.Abandoned++
	case r.prompt.task == crash:
		sum.Crashers++
	case r.resource.Status == events.Failed:
		sum.Interrupted++
	case r.prompt.task == loop:
		sum.Whole++
		sum.Loops++
	case r.prompt.task == callTool:
		sum.Whole++
		sum.Calls++
	default:
		sum.Whole++
	}
	sum.MCP.add(r)
	for _, delta := range r.deltas {
		if delta.Reason == events.ReleasedPaused {
			sum.Pauses++
		}
	}
	sum.Events += len(r.events)
}

func check(records []record, sightings []sighting) (tally, error) {
	var (
		sum      tally
		problems []error
	)
	seen := map[string]sighting{}
	for _, s := range sightings {
		seen[s.id] = s
	}
	for _, r := range records {
		s, claimed := seen[r.ID]
		delete(seen, r.ID)
		err := r.check(claimed)
		if err == nil && claimed {
			err = r.checkSighting(s)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", r.ID, err))
			continue
		}
		sum.add(&r)
		if !claimed {
			sum.Unclaimed++
		}
	}
	for id := range seen {
		problems = append(problems, fmt.Errorf("%s: %w", id, errLost))
	}
	return sum, errors.Join(problems...)
}

func (r *record) check(claimed bool) error {
	last, err := testkit.CheckLog(r.events)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errLog, err)
	case r.Rows != len(r.events):
		return fmt.Errorf("%w: it reads as %d events, and its rows contain %d", errLog, len(r.events), r.Rows)
	case !bytes.Equal(events.JSON(last), events.JSON(r.resource)):
		return fmt.Errorf("%w: the stored response is not its terminal event's", errEnding)
	}
	if err := r.checkCalls(); err != nil {
		return err
	}
	got, want := endingOf(last), r.prompt.ending(last.MaxOutputTokens)
	switch {
	case got.status == events.Cancelled && !last.Background && !claimed, r.failedForUnknownEffect():
		return r.checkPrefix(last.Output)
	case got.status != want.status:
		return fmt.Errorf("%w: %q is %s by the rule %q, with the error %v, after the attempts %v",
			errEnding, r.prompt, got.status, r.Rule, last.Error, r.describeAttempts())
	case !slices.Equal(got.output, want.output):
		return fmt.Errorf("%w: %q, not %q", errText, got.output, want.output)
	case got.tokens != want.tokens:
		return fmt.Errorf("%w: its usage has %d output tokens for %d", errText, got.tokens, want.tokens)
	}
	return nil
}

// checkPrefix requires that an output which was cut short is the start of the engine's.
func (r *record) checkPrefix(output []events.Item) error {
	got := ""
	for _, item := range output {
		got += item.Text()
	}
	want := r.prompt.said()
	if !strings.HasPrefix(want, got) {
		return fmt.Errorf("%w: %q is not the start of %q", errText, got, want)
	}
	return nil
}

func (r *record) checkSighting(s sighting) error {
	if s.polled != nil {
		if !bytes.Equal(events.JSON(s.polled), events.JSON(r.resource)) {
			return fmt.Errorf("%w: %s", errSighting, events.JSON(s.polled))
		}
		return nil
	}
	for i, event := range s.events[:min(len(s.events), len(r.events))] {
		if !reflect.DeepEqual(event, r.events[i]) {
			return fmt.Errorf("%w: %s for %s", errSighting, event.Data, r.events[i].Data)
		}
	}
	if len(s.events) != len(r.events) {
		return fmt.Errorf("%w: %d events for %d", errSighting, len(s.events), len(r.events))
	}
	return nil
}

// settle waits until every response has ended, and returns what there is to check.
func (f *fleet) settle(clients []*client) (records []record, sightings []sighting) {
	if f.t.Failed() {
		f.t.FailNow()
	}
	testkit.Until(f.t, "every accepted response has ended", func() bool {
		return testkit.Query[bool](f.t, f.postgres.url, `SELECT NOT EXISTS (SELECT FROM responses WHERE ended_at IS NULL)`)
	})
	for _, c := range clients {
		sightings = append(sightings, c.sighting)
	}
	return withRuns(readRecords(f.t, f.postgres.url), f.tools), sightings
}

func withRuns(records []record, tools *toolServer) []record {
	runs := tools.runsSoFar()
	for i := range records {
		records[i].runs = runs
	}
	return records
}
