package memstore

import (
	"context"
	"slices"

	"respool/events"
	"respool/internal/foldversion"
	"respool/internal/schedule"
	"respool/store"
)

// Commit stores all the writes or none.
func (s *Store) Commit(_ context.Context, writes []store.Write) error {
	if err := s.check(writes); err != nil {
		return err
	}
	for i := range writes {
		s.apply(&writes[i])
	}
	return nil
}

// check returns the error that Postgres would. Its order is that of the statement's steps.
func (s *Store) check(writes []store.Write) error {
	var cancelledFirst []string
	for i := range writes {
		w := &writes[i]
		if _, err := foldversion.RulesOf(w.FoldVersion); err != nil {
			return err
		}
		live := s.responses[w.ID].live
		if w.End != nil && w.End.Response.Status != events.Cancelled && live != nil && live.cancel != "" {
			cancelledFirst = append(cancelledFirst, w.ID)
		}
	}
	if cancelledFirst != nil {
		return &store.Overtaken{IDs: cancelledFirst}
	}
	for i := range writes {
		if lease := writes[i].Lease; lease.Epoch != s.partitions[lease.Partition].epoch {
			return store.ErrFenced
		}
	}
	for i := range writes {
		if s.responses[writes[i].ID].breaksConstraint(&writes[i]) {
			return ErrConstraint
		}
	}
	return nil
}

// ErrConstraint is how the model refuses a write that Postgres would refuse as bad data.
var ErrConstraint error = constraintError{}

type constraintError struct{}

func (constraintError) Error() string { return "the write violates a constraint" }

// SQLState returns Postgres's code for a violated constraint.
func (constraintError) SQLState() string { return "23000" }

// sealsLog reports whether a write ends a log that is short enough to be sealed by the same commit.
func sealsLog(w *store.Write) bool {
	return w.End != nil && w.End.Earlier.Add(w.Deltas, w.Events) != nil
}

func (r *response) breaksConstraint(w *store.Write) bool {
	if !sealsLog(w) {
		return r.hasHotRowAt(w)
	}
	hotEvents := 0
	for _, row := range r.hot {
		hotEvents += row.eventCount
	}
	return len(r.sealed) > 0 || hotEvents != w.FirstSequence
}

func (s *Store) apply(w *store.Write) {
	r := s.responses[w.ID]
	rules, _ := foldversion.RulesOf(w.FoldVersion) // check has found them
	encodedEvents := w.Events
	if w.LongEvents != nil {
		encodedEvents = w.LongEvents.Join()
	}
	r.hot = append(r.hot, logRow{
		firstSequence: w.FirstSequence, firstDelta: w.FirstDelta, eventCount: w.EventCount,
		deltas: events.EncodeDeltas(w.Deltas), events: encodedEvents,
	})
	for index, item := range w.Items {
		r.items[index] = store.ItemRow{Index: index, Type: item.Type, Status: item.Status, Item: rules.JSON.Item(item)}
	}
	if w.Attempt != nil {
		s.changeAttempt(r, w.Attempt)
	}
	if w.End == nil {
		return
	}
	r.status, r.rule, r.final = w.End.Response.Status, w.End.Rule, rules.JSON.Response(w.End.Response)
	r.live = nil
	s.live = slices.DeleteFunc(s.live, func(other *response) bool { return other == r })
	if sealsLog(w) {
		r.seal()
	} else {
		s.unsealed = append(s.unsealed, r)
	}
}

func encodeResume(resume *events.Resume) []byte {
	if resume == nil {
		return nil
	}
	return events.Encode(resume)
}

func (s *Store) changeAttempt(r *response, attempt *store.Attempt) {
	if attempt.Dequeued {
		r.status = events.InProgress
	}
	live := r.live
	if live == nil {
		return
	}
	live.attempt, live.running, live.resume = attempt.Number, attempt.Running, encodeResume(attempt.Resume)
	live.retry = schedule.Retry{}
	if attempt.Retry != nil && attempt.Retry.Attempt == attempt.Number {
		live.retry = *attempt.Retry
	}
	if !attempt.Running && !attempt.StillWaiting {
		live.waitingSince = s.now()
	}
}

// LandedWrites returns the ids of those responses whose log has a hot row at the place of their write.
func (s *Store) LandedWrites(_ context.Context, writes []store.Write) ([]string, error) {
	var landed []string
	for i := range writes {
		lease := writes[i].Lease
		if s.partitions[lease.Partition].epoch == lease.Epoch && s.responses[writes[i].ID].hasHotRowAt(&writes[i]) {
			landed = append(landed, writes[i].ID)
		}
	}
	return landed, nil
}

func (r *response) hasHotRowAt(w *store.Write) bool {
	return slices.ContainsFunc(r.hot, func(row logRow) bool {
		return row.firstSequence == w.FirstSequence && row.firstDelta == w.FirstDelta
	})
}
