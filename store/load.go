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
	l := loading{promptLimit: promptLimit, maxBytes: max(maxBytes, 1), maxEach: maxEach}
	allAreNew, err := l.readNew(ctx, s, ids)
	if err != nil || allAreNew {
		return l.loaded, l.leftOut, err
	}
	l.loaded, l.leftOut, l.decodedBytes = nil, nil, 0
	err = l.readAny(ctx, s, ids)
	return l.loaded, l.leftOut, err
}

// A loading is one call of LoadLiveUpTo.
type loading struct {
	promptLimit, maxBytes, maxEach int

	loaded       []*Live
	leftOut      []string
	decodedBytes int
}

// readNew reads responses whose logs have only their first row, which is nearly every load. Its statement costs
// half of readAny's. It reports false if some response is further on, or is above its share of maxBytes.
func (l *loading) readNew(ctx context.Context, s *Store, ids []string) (allAreNew bool, err error) {
	// The lateral join finds nothing for a response that is further on or too large, so its request comes back as NULL.
	const sql = `
		SELECT id, tenant, l.partition, created_at, fold_version, running, coalesce(cancel, ''), coalesce(conversation_id, ''),
			coalesce(first.bytes, 0), first.request, first.prompt, 0, 1, ARRAY[first.deltas], ARRAY[first.events]
		FROM live l JOIN responses r ON id = response_id LEFT JOIN LATERAL (
			SELECT * FROM (
				SELECT first_delta, deltas, events, r.request, CASE WHEN length(l.prompt) <= $2 THEN l.prompt END AS prompt,
					length(r.request) + length(deltas) + length(events) AS bytes
				FROM log_hot WHERE response_id = id ORDER BY first_sequence DESC, first_delta DESC LIMIT 1
			) last WHERE first_delta = 0 AND fold_version <= $3 AND bytes + coalesce(length(prompt), 0) < $4::bigint
		) first ON true
		WHERE response_id = ANY($1) AND id = ANY($1)`
	var row liveRow
	share := min(l.maxBytes/max(len(ids), 1), l.maxEach)
	allAreNew = true
	err = s.each(ctx, sql, []any{ids, l.promptLimit, foldversion.Newest, share}, row.targets(), func() error {
		allAreNew = allAreNew && row.packedRequest != nil
		if allAreNew {
			l.add(&row)
		}
		return nil
	})
	return allAreNew, err
}

// readAny reads responses in any state.
func (l *loading) readAny(ctx context.Context, s *Store, ids []string) error {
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
		later []string
	)
	args := []any{ids, l.promptLimit, foldversion.Newest, l.maxBytes, l.maxEach}
	return s.each(ctx, sql, args, append(row.targets(), &later), func() error {
		l.leftOut = append(l.leftOut, later...)
		l.add(&row)
		return nil
	})
}

// add takes a row, if there is room for it. The statements know only the sizes after compression.
func (l *loading) add(row *liveRow) {
	row.measure(l.maxEach)
	switch {
	case row.TooLarge:
		l.loaded = append(l.loaded, new(row.Live))
	case l.decodedBytes >= l.maxBytes:
		l.leftOut = append(l.leftOut, row.ID)
	default:
		l.decodedBytes += row.Bytes
		l.loaded = append(l.loaded, row.decode())
	}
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

// targets are for the columns that both statements begin with.
func (r *liveRow) targets() []any {
	return []any{
		&r.ID, &r.Tenant, &r.Partition, &r.CreatedAt, &r.FoldVersion, &r.Running, &r.Cancel, &r.Request.Conversation,
		&r.storedBytes, &r.packedRequest, &r.Prompt,
		&r.lastFirstDelta, &r.NextSequence, &r.packedDeltas, &r.packedEvents,
	}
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
