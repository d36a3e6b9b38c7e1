// Package memstore is a model, in memory, of the part of store.Store that the
// protocol uses. Each method has the signature and the effect of the store's
// method of the same name, and this package's tests check both against one contract.
//
// Every method is one atomic step, as each is one statement in Postgres. The
// model has no locks, webhooks, conversations or deletion, and is not safe for concurrent use.
package memstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"respool/events"
	"respool/internal/schedule"
	"respool/store"
)

// A Store is an empty database until something is accepted.
type Store struct {
	now       func() time.Time
	responses map[string]*response
	// live has the responses that have not ended, and unsealed those that have ended and await sealing, both oldest first.
	live, unsealed []*response
	partitions     [store.Partitions]partition
	projectors     map[string]projector
}

// New returns a store that takes the time from now.
func New(now func() time.Time) *Store {
	return &Store{now: now, responses: map[string]*response{}, projectors: map[string]projector{}}
}

// A response is a row of the table responses, with its rows of the other tables.
type response struct {
	id, tenant  string
	partition   int
	foldVersion int
	createdAt   time.Time
	request     events.Request
	status      events.Status
	rule        string
	// final is the JSON of the response as it ended.
	final []byte
	items map[int]store.ItemRow
	// hot and sealed are the rows of log_hot and log_sealed. Only hot has a primary key that a commit can run into.
	hot, sealed []logRow
	// live is nil once the response has ended.
	live *liveRow
}

type logRow struct {
	firstSequence, firstDelta, eventCount int
	// deltas and events are encoded.
	deltas, events []byte
}

type liveRow struct {
	attempt        int
	running        bool
	cancel         string
	grace          time.Duration
	waitingSince   time.Time
	demand         schedule.Demand
	retry          schedule.Retry
	prompt, resume []byte
}

// Accept stores a response with its first event.
func (s *Store) Accept(_ context.Context, a *store.Accepted) error {
	first := logRow{
		eventCount: 1,
		deltas:     events.EncodeDeltas([]events.Delta{{Kind: events.KindClock, Time: a.CreatedAt.Unix()}}),
		events:     events.EncodeEvents(0, []events.Event{a.Created}),
	}
	r := &response{
		id:          a.ID,
		tenant:      a.Tenant,
		partition:   a.Partition,
		foldVersion: a.FoldVersion,
		createdAt:   a.CreatedAt,
		request:     a.Prompt.Request,
		status:      a.Status,
		items:       map[int]store.ItemRow{},
		hot:         []logRow{first},
		live: &liveRow{
			attempt: 1, grace: a.Grace, waitingSince: s.now(), demand: a.Demand, prompt: events.Encode(a.Prompt),
			resume: encodeResume(a.Resume),
		},
	}
	s.responses[a.ID] = r
	s.live = append(s.live, r)
	return nil
}

// OrderCancel records a cancel, and returns false if there is nothing to cancel.
func (s *Store) OrderCancel(_ context.Context, tenant, id, reason string) (bool, error) {
	r := s.responses[id]
	if r == nil || r.live == nil || r.tenant != tenant {
		return false, nil
	}
	r.live.cancel = cmp.Or(r.live.cancel, reason)
	return true, nil
}

// Seal seals up to limit ended logs of the partitions, and returns how many.
func (s *Store) Seal(_ context.Context, partitions []int, limit int) (int, error) {
	count := 0
	s.unsealed = slices.DeleteFunc(s.unsealed, func(r *response) bool {
		if count == limit || !slices.Contains(partitions, r.partition) {
			return false
		}
		r.seal()
		count++
		return true
	})
	return count, nil
}

func (r *response) seal() {
	r.sealed = append(r.sealed, r.hot...)
	r.hot = nil
}
