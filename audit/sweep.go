package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"respool/events"
	"respool/store"
)

const (
	// One read returns at most batchResponses responses, and no more of them than
	// it takes to reach batchEvents events. That is what bounds memory.
	batchResponses = 100
	batchEvents    = 10_000
	// countTimeout bounds the count of responses, which only the progress line needs.
	countTimeout = 3 * time.Second
)

// A Sweep is a pass over stored responses, newest first. It keeps no lock and
// no snapshot between batches, so it can run beside a server for any time.
type Sweep struct {
	Store  *store.Store
	Filter store.Filter
	// Progress, unless nil, is called at the start and after each batch. Total is negative if it is unknown.
	Progress func(done, total int)
}

// Audit passes each response's report to visit, and changes nothing.
func (s Sweep) Audit(ctx context.Context, visit func(*Report)) (Summary, error) {
	summary := Summary{Groups: []Group{}}
	err := s.each(ctx, func(x *examination) error {
		report := x.report()
		summary.count(report)
		visit(report)
		return nil
	})
	return summary, err
}

func (s Sweep) each(ctx context.Context, visit func(*examination) error) error {
	if err := s.checkIDs(ctx); err != nil {
		return err
	}
	progress := s.startProgress(ctx)
	rest := s.Filter
	for {
		entries, err := s.Store.Entries(ctx, rest, batchResponses)
		if err != nil {
			return fmt.Errorf("list the responses: %w", err)
		}
		if len(entries) == 0 {
			return nil
		}
		rest.Below = entries[len(entries)-1].ID
		for len(entries) > 0 {
			ids := nextBatch(entries)
			entries = entries[len(ids):]
			// A response that has been erased since it was listed is simply absent.
			records, err := s.Store.Records(ctx, store.Filter{IDs: ids})
			if err != nil {
				return fmt.Errorf("read the responses from %s back: %w", ids[0], err)
			}
			for _, record := range records {
				if err := visit(examine(record)); err != nil {
					return err
				}
			}
			progress(len(ids))
		}
	}
}

// nextBatch returns the ids of the first entries, as many as it takes to reach batchEvents events.
func nextBatch(entries []store.Entry) (ids []string) {
	// The length of a running response's log is not known.
	const assumedEvents = batchEvents / 4
	total := 0
	for _, entry := range entries {
		ids = append(ids, entry.ID)
		if entry.Events != nil {
			total += *entry.Events
		} else {
			total += assumedEvents
		}
		if total >= batchEvents {
			break
		}
	}
	return ids
}

// checkIDs refuses an id that names nothing, which would otherwise pass as clean.
func (s Sweep) checkIDs(ctx context.Context) error {
	ids := s.Filter.IDs
	if len(ids) == 0 {
		return nil
	}
	for _, id := range ids {
		if !events.IsResponseID(id) {
			return fmt.Errorf("%.80q is not a response id, which is resp_ and 36 hex digits", id)
		}
	}
	entries, err := s.Store.Entries(ctx, store.Filter{IDs: ids}, len(ids))
	if err != nil {
		return fmt.Errorf("list the responses: %w", err)
	}
	for _, id := range ids {
		if !slices.ContainsFunc(entries, func(e store.Entry) bool { return e.ID == id }) {
			return fmt.Errorf("response %s was not found; it may have been deleted, or made with store:false", id)
		}
	}
	return nil
}

// startProgress reports that nothing is done yet, and returns a function that reports more responses as done.
func (s Sweep) startProgress(ctx context.Context) func(more int) {
	if s.Progress == nil {
		return func(int) {}
	}
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	total, err := s.Store.Count(ctx, s.Filter)
	if err != nil {
		total = -1
	}
	done := 0
	s.Progress(done, total)
	return func(more int) {
		done += more
		s.Progress(done, total)
	}
}
