package memstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"respool/events"
	"respool/internal/foldversion"
	"respool/store"
)

// LoadLiveUpTo returns those of the responses that have not ended, shortest first and up to about maxBytes, and the ids of the rest.
func (s *Store) LoadLiveUpTo(_ context.Context, ids []string, promptLimit, maxBytes, maxEach int) ([]*store.Live, []string, error) {
	var wanted []*response
	for _, id := range ids {
		if r := s.responses[id]; r != nil && r.live != nil {
			wanted = append(wanted, r)
		}
	}
	slices.SortFunc(wanted, func(a, b *response) int {
		return cmp.Or(cmp.Compare(a.lastRowAt(), b.lastRowAt()), cmp.Compare(a.id, b.id))
	})
	var (
		loaded  []*store.Live
		leftOut []string
		bytes   int
	)
	for _, r := range wanted {
		if bytes >= max(maxBytes, 1) {
			leftOut = append(leftOut, r.id)
			continue
		}
		live := r.load(promptLimit)
		live.RequestBytes = len(events.Encode(&r.request))
		live.Bytes = live.RequestBytes
		for _, row := range r.hot {
			live.Bytes += len(row.deltas) + len(row.events)
		}
		if live.Bytes >= maxEach {
			live.TooLarge, live.Request, live.Deltas, live.Events = true, events.Request{}, nil, nil
		}
		loaded = append(loaded, live)
		bytes += len(live.Prompt) + live.Bytes
	}
	return loaded, leftOut, nil
}

// lastRowAt is the number of the first event of the log's last row.
func (r *response) lastRowAt() int {
	last := 0
	for _, row := range r.hot {
		last = max(last, row.firstSequence)
	}
	return last
}

func (r *response) load(promptLimit int) *store.Live {
	live := &store.Live{
		ID: r.id, Tenant: r.tenant, Partition: r.partition, CreatedAt: r.createdAt, FoldVersion: r.foldVersion,
		Running: r.live.running, Request: r.request, Cancel: r.live.cancel, NextDelta: 1,
	}
	if len(r.live.prompt) <= promptLimit {
		live.Prompt = r.live.prompt
	}
	if r.foldVersion > foldversion.Newest {
		return live
	}
	for _, row := range inOrder(r.hot) {
		decoded := row.decode()
		live.Deltas = append(live.Deltas, decoded.Deltas...)
		live.Events = append(live.Events, decoded.Events...)
		live.Damage = errors.Join(live.Damage, decoded.DeltasDamage, decoded.EventsDamage)
		live.NextDelta = max(live.NextDelta, len(live.Deltas), row.firstDelta+1)
		live.NextSequence = max(live.NextSequence, row.firstSequence+row.eventCount)
	}
	return live
}

func inOrder(rows []logRow) []logRow {
	return slices.SortedStableFunc(slices.Values(rows), func(a, b logRow) int { return cmp.Compare(a.firstDelta, b.firstDelta) })
}

func (row *logRow) decode() store.LogRow {
	decoded := store.LogRow{FirstSequence: row.firstSequence, FirstDelta: row.firstDelta, EventCount: row.eventCount}
	decoded.Deltas, decoded.DeltasDamage = events.DecodeDeltas(row.deltas)
	_, decoded.Events, decoded.EventsDamage = events.DecodeEvents(row.events)
	return decoded
}

// Records returns all that is stored of the responses in filter.IDs. The model
// does not merge rows when it seals them, and fills only the fields that a commit writes.
func (s *Store) Records(_ context.Context, filter store.Filter) ([]*store.Record, error) {
	var records []*store.Record
	for _, id := range filter.IDs {
		r := s.responses[id]
		if r == nil {
			continue
		}
		record := &store.Record{ID: r.id, Tenant: r.tenant, FoldVersion: r.foldVersion, Request: r.request}
		record.Projection = store.Projection{
			CreatedAt: r.createdAt.Unix(), Status: r.status, Live: r.live != nil, Ended: r.live == nil, Rule: r.rule, Response: r.final,
		}
		for _, row := range inOrder(slices.Concat(r.sealed, r.hot)) {
			record.Log = append(record.Log, row.decode())
		}
		for _, index := range slices.Sorted(maps.Keys(r.items)) {
			record.Items = append(record.Items, r.items[index])
		}
		records = append(records, record)
	}
	return records, nil
}

// PromptPiece returns a range of a response's prompt, and of any text to resume from.
func (s *Store) PromptPiece(_ context.Context, request events.PromptRequest) ([]byte, error) {
	r := s.responses[request.ResponseID]
	if r == nil || r.live == nil {
		return nil, store.ErrNotFound
	}
	whole := r.live.prompt
	if r.live.resume != nil {
		whole = slices.Concat(whole, []byte{'\n'}, r.live.resume)
	}
	rest := whole[min(request.Offset, len(whole)):]
	return rest[:min(request.Limit, len(rest))], nil
}

// ToolWork returns the tasks of the response's current attempt, while that is running and no cancel has been ordered.
func (s *Store) ToolWork(_ context.Context, id string, attempt int) (*store.ToolWork, error) {
	r := s.responses[id]
	if r == nil || r.live == nil || r.live.attempt != attempt || !r.live.running || r.live.cancel != "" {
		return nil, store.ErrNotFound
	}
	var resume events.Resume
	if events.Decode(r.live.resume, &resume) != nil || resume.Step == nil || r.request.MCP == nil {
		return nil, store.ErrToolWorkUnreadable
	}
	work := &store.ToolWork{Tasks: resume.Step.Tasks, Access: map[string]*events.MCPAccess{}}
	for _, server := range r.request.MCP.Servers {
		work.Access[server.Label] = server.Access
	}
	return work, nil
}

// Concerns lists the partitions' responses, except those that are only waiting for a worker.
// The store lists at most 1,024 that are only overdue, which is more than a simulation has.
func (s *Store) Concerns(_ context.Context, partitions []int, queueTimeout time.Duration) ([]store.Concern, error) {
	var concerns []store.Concern
	for _, r := range s.live {
		live := r.live
		overdue := !live.running && s.now().Sub(live.waitingSince) > queueTimeout
		needsCheck := live.running || live.cancel != "" || live.grace > 0 || overdue
		if needsCheck && slices.Contains(partitions, r.partition) {
			concerns = append(concerns, store.Concern{
				ID: r.id, Partition: r.partition, Running: live.running, Cancel: live.cancel, GraceMS: live.grace.Milliseconds(), Overdue: overdue,
			})
		}
	}
	return concerns, nil
}
