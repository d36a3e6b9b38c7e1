package store

import (
	"context"
	"errors"
	"time"

	"respool/events"
	"respool/internal/foldversion"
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
	// Prompt is the encoded prompt, unless that is large.
	Prompt []byte
	// Cancel is the reason of a cancel that has been ordered.
	Cancel string
	Deltas []events.Delta
	Events []events.Event
	// NextDelta and NextSequence are where the log goes on, even if it is damaged.
	NextDelta    int
	NextSequence int
	// Damage is set if something stored could not be decoded.
	Damage error
}

// LoadLive gives those of the responses that have not ended, with their
// prompts if those are no longer than promptLimit. A response whose fold version
// is newer than this release's comes without its log, which nothing here could fold.
func (s *Store) LoadLive(ctx context.Context, ids []string, promptLimit int) ([]*Live, error) {
	var (
		all             []*Live
		row             Live
		request         []byte
		lastDelta       int
		deltas, written [][]byte
	)
	err := s.each(ctx, `
		SELECT id, tenant, l.partition, created_at, request, CASE WHEN length(prompt) <= $2 THEN prompt END, coalesce(cancel, ''),
			coalesce(conversation_id, ''), fold_version, running, h.*
		FROM live l JOIN responses ON id = response_id, LATERAL (
			SELECT coalesce(max(first_delta), 0), coalesce(max(first_sequence + log_hot.event_count), 0),
				array_agg(deltas ORDER BY first_delta), array_agg(events ORDER BY first_delta)
			FROM log_hot WHERE response_id = id AND fold_version <= $3
		) h
		WHERE response_id = ANY($1)`, []any{ids, promptLimit, foldversion.Newest},
		[]any{&row.ID, &row.Tenant, &row.Partition, &row.CreatedAt, &request, &row.Prompt, &row.Cancel, &row.Request.Conversation,
			&row.FoldVersion, &row.Running, &lastDelta, &row.NextSequence, &deltas, &written},
		func() error {
			live := row
			live.Damage = unpackDocument(request, &live.Request)
			for i := range deltas {
				moreDeltas, deltasErr := unpackDeltas(deltas[i])
				moreEvents, eventsErr := unpackEvents(written[i])
				live.Deltas, live.Events = append(live.Deltas, moreDeltas...), append(live.Events, moreEvents...)
				live.Damage = errors.Join(live.Damage, deltasErr, eventsErr)
			}
			live.NextDelta = max(len(live.Deltas), lastDelta+1)
			all = append(all, &live)
			return nil
		})
	return all, err
}

// PromptPiece gives part of what events.DecodePrompt reads.
func (s *Store) PromptPiece(ctx context.Context, r events.PromptRequest) ([]byte, error) {
	var piece []byte
	err := s.pool.QueryRow(ctx, `
		SELECT CASE WHEN resume IS NULL THEN substring(prompt FROM $2 FOR $3)
			ELSE substring(prompt || '\x0a'::bytea || resume FROM $2 FOR $3) END
		FROM live WHERE response_id = $1`, r.ResponseID, r.Offset+1, r.Limit).Scan(&piece)
	return piece, notFound(err)
}

// A Concern is an unfinished response that its projector must keep an eye on.
type Concern struct {
	ID        string
	Partition int
	Running   bool
	Cancel    string
	GraceMS   int64
	// Overdue has waited for a worker for too long.
	Overdue bool
}

// Concerns lists the partitions' responses, less those that merely wait their turn.
func (s *Store) Concerns(ctx context.Context, partitions []int, queueTimeout time.Duration) ([]Concern, error) {
	return collect[Concern](ctx, s, `
		SELECT * FROM (
			SELECT response_id, partition, running, coalesce(cancel, '') AS cancel, grace_ms,
				NOT running AND waiting_since < now() - $2::interval AS overdue
			FROM live WHERE partition = ANY($1)
		) l WHERE running OR cancel <> '' OR grace_ms > 0 OR overdue`, partitions, queueTimeout)
}

// DueJobs gives the oldest jobs that should be published again, and puts off
// their next turn by a time that grows with their wait.
func (s *Store) DueJobs(ctx context.Context, partitions []int, limit int) ([]events.Job, error) {
	return collect[events.Job](ctx, s, `
		WITH due AS (
			UPDATE live SET due_at = now() + least(greatest(now() - waiting_since, '2 seconds'), '30 seconds')
			WHERE response_id IN (
				SELECT response_id FROM live WHERE partition = ANY($1) AND NOT running AND due_at <= now()
				ORDER BY response_id LIMIT $2 FOR UPDATE SKIP LOCKED
			) RETURNING response_id, attempt, partition, model, background
		) SELECT * FROM due ORDER BY response_id`, partitions, limit)
}

// MakeDue brings forward every waiting job of the partitions, for when the
// queue may have lost them.
func (s *Store) MakeDue(ctx context.Context, partitions []int) error {
	return s.exec(ctx, `
		UPDATE live SET due_at = now() WHERE response_id IN (
			SELECT response_id FROM live WHERE partition = ANY($1) AND NOT running FOR UPDATE SKIP LOCKED
		)`, partitions)
}
