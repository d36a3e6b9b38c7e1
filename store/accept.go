package store

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sync"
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
	// Key, if it is taken already, fails the accept.
	Key *IdempotencyKey
	// Turn is set for a response in a conversation.
	Turn *ConversationTurn
}

const (
	// A batch of accepts holds this many responses at most. A prompt above
	// acceptAlone is committed apart, so that small ones do not wait for it.
	acceptBatch = 256
	acceptAlone = 64 << 10
	// acceptTimeout bounds a batch, which no one caller's context can.
	acceptTimeout = 10 * time.Second
)

// An acceptance is an encoded response that waits for its commit.
type acceptance struct {
	*Accepted
	request, input, prompt, deltas, events []byte

	gaveUp <-chan struct{}
	done   chan error
}

// An acceptQueue gathers the accepts that arrive while one batch is being
// committed. Idle, an accept leaves at once.
type acceptQueue struct {
	mu       sync.Mutex
	waiting  []*acceptance
	draining bool
}

// Accept commits a response with its first event.
func (s *Store) Accept(ctx context.Context, a *Accepted) error {
	// Every row holds a delta, so that no two rows of a log have the same key.
	clock := events.EncodeDeltas([]events.Delta{{Kind: events.KindClock, Time: a.CreatedAt.Unix()}})
	row := &acceptance{
		Accepted: a, request: packDocument(&a.Prompt.Request), input: packDocument(a.Input), prompt: events.Encode(a.Prompt),
		deltas: pack(clock), events: pack(events.EncodeEvents(0, []events.Event{a.Created})), gaveUp: ctx.Done(), done: make(chan error, 1),
	}
	if len(row.prompt) > acceptAlone || a.Turn != nil {
		return s.insertAccepted(ctx, []*acceptance{row})
	}
	q := &s.accepts
	q.mu.Lock()
	if q.waiting = append(q.waiting, row); !q.draining {
		q.draining = true
		go s.drainAccepts(context.WithoutCancel(ctx))
	}
	q.mu.Unlock()
	select {
	case err := <-row.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *acceptQueue) take() []*acceptance {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(row *acceptance) bool {
		select {
		case <-row.gaveUp:
			return true
		default:
			return false
		}
	})
	n := min(len(q.waiting), acceptBatch)
	batch := slices.Clone(q.waiting[:n])
	q.waiting, q.draining = slices.Delete(q.waiting, 0, n), n > 0
	return batch
}

func (s *Store) drainAccepts(ctx context.Context) {
	for batch := s.accepts.take(); len(batch) > 0; batch = s.accepts.take() {
		ctx, cancel := context.WithTimeout(ctx, acceptTimeout)
		err := s.insertAccepted(ctx, batch)
		for _, row := range batch {
			if IsBadData(err) && len(batch) > 1 {
				row.done <- s.insertAccepted(ctx, []*acceptance{row})
			} else {
				row.done <- err
			}
		}
		cancel()
	}
}

func (s *Store) insertAccepted(ctx context.Context, batch []*acceptance) error {
	var (
		ids, tenants, models, statuses, previous, aliasOwners, keyOwners []string
		partitions, versions, graces                                     []int32
		background, stored, keyed                                        []bool
		times                                                            []time.Time
		requests, inputs, digests, prompts, deltas, written              [][]byte
		aliases, keys, bodies                                            [][]byte
	)
	for _, row := range batch {
		request := &row.Prompt.Request
		push(&ids, row.ID)
		push(&tenants, row.Tenant)
		push(&partitions, int32(row.Partition))
		push(&models, request.Model)
		push(&statuses, string(row.Status))
		push(&versions, int32(row.FoldVersion))
		push(&background, request.Background)
		push(&stored, request.Store)
		push(&previous, request.PreviousResponseID)
		push(&times, row.CreatedAt)
		push(&requests, row.request)
		push(&inputs, row.input)
		// Joined, because unnest cannot give an array for each row.
		push(&digests, bytes.Join(MetadataDigests(request.Metadata), nil))
		push(&graces, int32(min(row.Grace.Milliseconds(), math.MaxInt32)))
		push(&prompts, row.prompt)
		push(&deltas, row.deltas)
		push(&written, row.events)
		if push(&keyed, row.Key != nil); row.Key != nil {
			keys, bodies, keyOwners = append(keys, row.Key.Key), append(bodies, row.Key.Body), append(keyOwners, row.ID)
		}
		for _, id := range row.Aliases {
			aliasOwners, aliases = append(aliasOwners, row.ID), append(aliases, []byte(id))
		}
	}
	var q statement
	allowed := `true`
	if turn := batch[0].Turn; turn != nil {
		allowed = turn.claim(&q, batch[0].Accepted)
	} else {
		q.step("turn", `SELECT NULL::text AS conversation_id, NULL::int AS conversation_length`)
	}
	q.step("response", `
		INSERT INTO responses (id, tenant, partition, model, status, fold_version, background, store, previous_id, created_at, request, input,
			keyed, metadata_digests, conversation_id, conversation_length)
		SELECT id, tenant, partition, model, status, version, background, store, nullif(previous, ''), at, request, input, keyed,
			CASE WHEN digests <> '' THEN ARRAY(SELECT substring(digests FROM n FOR 32) FROM generate_series(1, length(digests), 32) n) END, turn.*
		FROM turn, unnest($1::text[], $2::text[], $3::int[], $4::text[], $5::text[], $6::int[], $7::bool[], $8::bool[], $9::text[],
			$10::timestamptz[], $11::bytea[], $12::bytea[], $13::bytea[], $14::bool[])
			AS a (id, tenant, partition, model, status, version, background, store, previous, at, request, input, digests, keyed)`,
		ids, tenants, partitions, models, statuses, versions, background, stored, previous, times, requests, inputs, digests, keyed)
	q.step("job", `
		INSERT INTO live (response_id, partition, model, background, grace_ms, prompt)
		SELECT * FROM unnest($1::text[], $2::int[], $3::text[], $4::bool[], $5::int[], $6::bytea[]) WHERE `+allowed,
		ids, partitions, models, background, graces, prompts)
	q.step("logged", `
		INSERT INTO log_hot SELECT id, 0, 0, 1, deltas, events FROM unnest($1::text[], $2::bytea[], $3::bytea[]) AS a (id, deltas, events) WHERE `+allowed,
		ids, deltas, written)
	if aliases != nil {
		q.step("aliases", `INSERT INTO item_aliases SELECT * FROM unnest($1::text[], $2::bytea[]) WHERE `+allowed+` ON CONFLICT DO NOTHING`, aliasOwners, aliases)
	}
	if keys != nil { // in order, so that two replicas' batches cannot deadlock
		q.step("keys", `INSERT INTO idempotency_keys SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::text[]) WHERE `+allowed+` ORDER BY 1`, keys, bodies, keyOwners)
	}
	var accepted bool
	if err := s.run(ctx, &q, `SELECT `+allowed, &accepted); err != nil || accepted {
		return err
	}
	return ErrConversationMoved
}

// OrderCancel records that a tenant's response is to be cancelled, which its
// projector carries out. It reports false if there is nothing to cancel.
func (s *Store) OrderCancel(ctx context.Context, tenant, id, reason string) (bool, error) {
	tag, err := s.pool.Exec(ctx, `
		UPDATE live SET cancel = coalesce(cancel, $3)
		WHERE response_id = $2 AND EXISTS (SELECT FROM responses WHERE id = $2 AND tenant = $1)`, tenant, id, reason)
	return tag.RowsAffected() > 0, err
}
