package store

import (
	"context"
	"time"

	"respool/events"
)

// An Accepted is a response on its way into the store.
type Accepted struct {
	ID          string
	Tenant      string
	Partition   int
	CreatedAt   time.Time
	Status      events.Status
	FoldVersion int
	Prompt      *events.Prompt
	// Input is this turn's items, references unresolved.
	Input []events.Item
	// Aliases are the ids in Input that the client chose.
	Aliases []string
	// Grace is how long it may go without a reader; zero is for ever.
	Grace   time.Duration
	Created events.Event
}

// Accept commits a response with its first event.
func (s *Store) Accept(ctx context.Context, a *Accepted) error {
	request := &a.Prompt.Request
	aliases := make([][]byte, len(a.Aliases))
	for i, id := range a.Aliases {
		aliases[i] = []byte(id)
	}
	// Every row holds a delta, so that no two rows of a log have the same key.
	clock := events.EncodeDeltas([]events.Delta{{Kind: events.KindClock, Time: a.CreatedAt.Unix()}})
	return s.exec(ctx, `
		WITH response AS (
			INSERT INTO responses (id, partition, model, status, fold_version, background, store, previous_id, created_at, request, input, tenant, metadata_digests)
			VALUES ($1, $2, $3, $4, $5, $6, $7, nullif($8, ''), $9, $10, $11, $17, $18)
		), job AS (
			INSERT INTO live (response_id, partition, model, background, grace_ms, prompt) VALUES ($1, $2, $3, $6, $12, $13)
		), aliases AS (
			INSERT INTO item_aliases SELECT $1, unnest($14::bytea[]) ON CONFLICT DO NOTHING
		)
		INSERT INTO log_hot VALUES ($1, 0, 0, 1, $15, $16)`,
		a.ID, a.Partition, request.Model, a.Status, a.FoldVersion, request.Background, request.Store,
		request.PreviousResponseID, a.CreatedAt, packDocument(request), packDocument(a.Input),
		min(a.Grace.Milliseconds(), 1<<31-1), events.Encode(a.Prompt), aliases,
		pack(clock), pack(events.EncodeEvents(0, []events.Event{a.Created})), a.Tenant, MetadataDigests(request.Metadata))
}

// OrderCancel records that a tenant's response is to be cancelled, which its
// projector carries out. It reports false if there is nothing to cancel.
func (s *Store) OrderCancel(ctx context.Context, tenant, id, reason string) (bool, error) {
	tag, err := s.pool.Exec(ctx, `
		UPDATE live SET cancel = coalesce(cancel, $3)
		WHERE response_id = $2 AND EXISTS (SELECT FROM responses WHERE id = $2 AND tenant = $1)`, tenant, id, reason)
	return tag.RowsAffected() > 0, err
}
