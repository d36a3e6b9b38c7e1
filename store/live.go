package store

import (
	"context"
	"errors"
	"math"
	"time"

	"respool/events"
	"respool/internal/foldversion"
	"respool/store/internal/codec"
)

// A Live is an unfinished response, with all that folding it again needs.
type Live struct {
	ID        string
	Tenant    string
	Partition int
	CreatedAt time.Time
	// FoldVersion is the version of the fold that the response began with.
	FoldVersion int
	// Running says that a run owns the current attempt.
	Running bool
	Request events.Request
	// Prompt is the encoded prompt, unless that is large or is stored by reference.
	Prompt []byte
	// Cancel is the reason of a cancel that has been ordered.
	Cancel string
	Deltas []events.Delta
	Events []events.Event
	// NextDelta and NextSequence are where the log goes on, even if it is damaged.
	NextDelta    int
	NextSequence int
	// RequestBytes is the size of the request, and Bytes that of the request and the log, both before compression.
	RequestBytes, Bytes int
	// TooLarge says that neither was read. Bytes may then be too low.
	TooLarge bool
	// Damage is set if something stored could not be decoded.
	Damage error
}

// LoadLive returns those of the responses that have not ended, with their
// prompts if those are no longer than promptLimit. A response whose fold version
// is newer than this release's comes without its log, which nothing here could fold.
func (s *Store) LoadLive(ctx context.Context, ids []string, promptLimit int) ([]*Live, error) {
	loaded, _, err := s.LoadLiveUpTo(ctx, ids, promptLimit, math.MaxInt, math.MaxInt)
	return loaded, err
}

// LoadLiveUpTo is LoadLive with a bound. It takes the shortest logs first, and stops after the one
// that brings their size to maxBytes. It returns the ids of the unfinished responses that it left out.
// A response of maxEach bytes or more comes back as TooLarge.
func (s *Store) LoadLiveUpTo(
	ctx context.Context, ids []string, promptLimit, maxBytes, maxEach int,
) (loaded []*Live, leftOut []string, err error) {
	const sql = `
		WITH RECURSIVE wanted AS (
			SELECT array_agg(response_id ORDER BY (SELECT max(first_sequence) FROM log_hot WHERE response_id = l.response_id), response_id) AS ids
			FROM live l WHERE response_id = ANY($1)
		), sizes (taken, bytes) AS (
			-- The recursion measures only the logs that are taken. Measuring a log reads each of its rows.
			SELECT 0, 0::bigint
			UNION ALL
			SELECT taken + 1, bytes
				+ (SELECT coalesce(sum(length(deltas) + length(events)), 0) FROM log_hot WHERE response_id = ids[taken + 1])
				+ (SELECT CASE WHEN length(prompt) <= $2 THEN length(prompt) ELSE 0 END FROM live WHERE response_id = ids[taken + 1])
			FROM sizes, wanted WHERE taken < cardinality(ids) AND bytes < $4::bigint
		), split AS MATERIALIZED (
			SELECT ids[:taken] AS first, ids[taken + 1:] AS later FROM wanted, (SELECT max(taken) AS taken FROM sizes) s
		)
		SELECT id, responses.tenant, l.partition, created_at, fold_version, running, coalesce(cancel, ''), coalesce(conversation_id, ''),
			stored.bytes, CASE WHEN stored.bytes < $5::bigint THEN request END, CASE WHEN length(prompt) <= $2 THEN prompt END, h.*,
			CASE WHEN id = (SELECT first[1] FROM split) THEN (SELECT later FROM split) END
		FROM live l JOIN responses ON id = response_id, LATERAL (
			SELECT length(request) + coalesce(sum(length(deltas) + length(events)), 0) AS bytes FROM log_hot WHERE response_id = id
		) stored, LATERAL (
			SELECT coalesce(max(first_delta), 0), coalesce(max(first_sequence + log_hot.event_count), 0),
				array_agg(deltas ORDER BY first_delta), array_agg(events ORDER BY first_delta)
			FROM log_hot WHERE response_id = id AND fold_version <= $3 AND stored.bytes < $5::bigint
		) h
		WHERE response_id = ANY((SELECT first FROM split)::text[]) AND id = ANY($1)`
	var (
		row liveRow
		// later is set in one row only.
		later        []string
		decodedBytes int
	)
	targets := []any{
		&row.ID, &row.Tenant, &row.Partition, &row.CreatedAt, &row.FoldVersion, &row.Running, &row.Cancel, &row.Request.Conversation,
		&row.storedBytes, &row.packedRequest, &row.Prompt,
		&row.lastFirstDelta, &row.NextSequence, &row.packedDeltas, &row.packedEvents, &later,
	}
	err = s.each(ctx, sql, []any{ids, promptLimit, foldversion.Newest, max(maxBytes, 1), maxEach}, targets, func() error {
		leftOut = append(leftOut, later...)
		// The statement knows only the sizes after compression.
		row.measure(maxEach)
		switch {
		case row.TooLarge:
			loaded = append(loaded, new(row.Live))
		case decodedBytes >= max(maxBytes, 1):
			leftOut = append(leftOut, row.ID)
		default:
			decodedBytes += row.Bytes
			loaded = append(loaded, row.decode())
		}
		return nil
	})
	return loaded, leftOut, err
}

// A liveRow is a Live whose request and log are still packed. Request.Conversation comes from
// a column of its own, so that a response whose request is damaged can still unlock its conversation.
type liveRow struct {
	Live
	storedBytes   int
	packedRequest []byte
	// packedDeltas and packedEvents have one element for each log row, and lastFirstDelta is the last row's first_delta.
	packedDeltas, packedEvents [][]byte
	lastFirstDelta             int
}

func (r *liveRow) measure(maxEach int) {
	r.RequestBytes = codec.UnpackedSize(r.packedRequest)
	unpacked := r.RequestBytes
	for i := range r.packedDeltas {
		unpacked += codec.UnpackedSize(r.packedDeltas[i]) + codec.UnpackedSize(r.packedEvents[i])
	}
	r.Bytes = max(unpacked, r.storedBytes)
	r.TooLarge = r.Bytes >= maxEach
}

func (r *liveRow) decode() *Live {
	live := r.Live
	live.Damage = codec.UnpackDocument(r.packedRequest, &live.Request)
	for i := range r.packedDeltas {
		moreDeltas, deltasErr := codec.UnpackDeltas(r.packedDeltas[i])
		moreEvents, eventsErr := codec.UnpackEvents(r.packedEvents[i])
		live.Deltas = append(live.Deltas, moreDeltas...)
		live.Events = append(live.Events, moreEvents...)
		live.Damage = errors.Join(live.Damage, deltasErr, eventsErr)
	}
	// A damaged log may have lost deltas, but its next row must still come after its last.
	live.NextDelta = max(len(live.Deltas), r.lastFirstDelta+1)
	return &live
}

// A Concern is an unfinished response that its projector must check on each sweep: it is
// running, has a cancel ordered, needs a reader, or has waited too long.
type Concern struct {
	ID        string
	Partition int
	Running   bool
	Cancel    string
	GraceMS   int64
	// Overdue says that it has waited for a worker for too long.
	Overdue bool
	// HasReader says that NoteReaders has named it lately.
	HasReader bool
}

// Concerns lists the partitions' responses, except those that are only waiting for a worker. Of those
// that are only overdue, it lists the ones that are among the 1,024 oldest of all partitions.
func (s *Store) Concerns(ctx context.Context, partitions []int, queueTimeout time.Duration) ([]Concern, error) {
	return collect[Concern](ctx, s, concernsSQL, partitions, queueTimeout)
}

// concernsSQL reads the index live_watched, and the front of live_waiting. The limit comes before the
// filter by partition, so that the rows of other projectors cannot make the scan long. The subquery hides the limit from
// the planner. A plan made while the table is small would otherwise fetch every match and sort them.
const concernsSQL = `
	SELECT response_id, partition, running, coalesce(cancel, ''), grace_ms, NOT running AND waiting_since < now() - $2::interval,
		coalesce(read_until > now(), false)
	FROM live WHERE partition = ANY($1) AND (running OR cancel IS NOT NULL OR grace_ms > 0)
	UNION ALL
	SELECT response_id, partition, false, '', 0, true, false FROM (
		SELECT response_id, partition, cancel, grace_ms FROM live
		WHERE NOT running AND waiting_since < now() - $2::interval ORDER BY waiting_since LIMIT (SELECT 1024)
	) overdue WHERE partition = ANY($1) AND cancel IS NULL AND grace_ms <= 0`

// OrderCancel records that a tenant's response is to be cancelled, which its
// projector carries out. It returns false if there is nothing to cancel.
func (s *Store) OrderCancel(ctx context.Context, tenant, id, reason string) (bool, error) {
	tag, err := s.pool.Exec(ctx, `
		UPDATE live SET cancel = coalesce(cancel, $3)
		WHERE response_id = $2 AND EXISTS (SELECT FROM responses WHERE id = $2 AND tenant = $1)`, tenant, id, reason)
	return tag.RowsAffected() > 0, err
}
