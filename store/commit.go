package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"respool/events"
	"respool/internal/eventjson"
	"respool/internal/foldversion"
)

// ErrFenced is for a commit under a lease that has passed to another projector.
var ErrFenced = errors.New("the partition's lease has been taken over")

// An Overtaken error is for a commit that would have ended responses whose
// cancel was ordered first.
type Overtaken struct{ IDs []string }

func (e *Overtaken) Error() string {
	return fmt.Sprintf("%d responses were cancelled before their end", len(e.IDs))
}

// unstoredFor is how long a response with store:false can be fetched after it
// ends, if it ran in the background or has an idempotency key.
const unstoredFor = 10 * time.Minute

// A Write is what one commit adds to one response.
type Write struct {
	ID    string
	Lease Lease
	// FoldVersion is the response's. Its items and its end are stored with that version's fields, as its events are.
	FoldVersion int

	FirstDelta    int
	Deltas        []events.Delta
	FirstSequence int
	EventCount    int
	// Events is the result of events.EncodeEvents.
	Events []byte
	// Items maps output indexes to the items that changed.
	Items map[int]events.Item

	// At most one of these is set.
	Attempt *Attempt
	End     *End
}

// An Attempt is a change in which attempt is current, or in whether it runs.
type Attempt struct {
	Number  int
	Running bool
	Resume  *events.Resume
	// StillWaiting keeps the time since when the response has waited for a worker.
	StillWaiting bool
	// Dequeued says that the response is no longer queued, as it was until now.
	Dequeued bool
}

// An End is how a response ended.
type End struct {
	Response *events.Response
	Rule     string
	// Webhook names the endpoint that is to be told, if one is.
	Webhook *string
	// Earlier, if it is set, is all of the log before this write, which then seals it.
	Earlier *ShortLog
}

// Commit stores all the writes or none. It checks their leases under a row
// lock in the same statement, so a projector that has been replaced writes nothing.
func (s *Store) Commit(ctx context.Context, writes []Write) error {
	var c columns
	for i := range writes {
		rules, err := foldversion.RulesOf(writes[i].FoldVersion)
		if err != nil {
			return err
		}
		c.add(&writes[i], rules.JSON)
	}
	var (
		held      bool
		overtaken []string
	)
	q := c.statement()
	err := s.run(ctx, &q, `SELECT ok, overtaken FROM fence`, &held, &overtaken)
	switch {
	case err != nil || held:
		return err
	case len(overtaken) > 0:
		return &Overtaken{overtaken}
	}
	return ErrFenced
}

// fenced is true if the commit may go ahead.
const fenced = `(SELECT ok FROM fence)`

func (c *columns) statement() (q statement) {
	const held = `(SELECT count(*) = cardinality($1) FROM (
		SELECT FROM partitions JOIN unnest($1::int[], $2::bigint[]) AS lease (id, epoch) USING (id, epoch) FOR SHARE OF partitions
	) held)`
	if c.end.uncancelled == nil {
		q.step("fence", `SELECT `+held+` AS ok, NULL::text[] AS overtaken`, c.lease.partitions, c.lease.epochs)
	} else {
		q.step("ending", `SELECT response_id, cancel FROM live WHERE response_id = ANY($1) FOR UPDATE`, c.end.uncancelled)
		q.step("fence", `SELECT `+held+` AND overtaken IS NULL AS ok, overtaken
			FROM (SELECT array_agg(response_id) AS overtaken FROM ending WHERE cancel IS NOT NULL) o`, c.lease.partitions, c.lease.epochs)
	}
	if c.log.ids != nil {
		q.step("logged", `INSERT INTO log_hot SELECT * FROM unnest($1::text[], $2::int[], $3::int[], $4::int[], $5::bytea[], $6::bytea[]) WHERE `+fenced,
			c.log.ids, c.log.sequences, c.log.positions, c.log.counts, c.log.deltas, c.log.events)
	}
	c.short.write(&q)
	if c.item.ids != nil {
		q.step("items", `
			INSERT INTO response_items SELECT * FROM unnest($1::text[], $2::int[], $3::text[], $4::text[], $5::bytea[]) WHERE `+fenced+`
			ON CONFLICT (response_id, output_index) DO UPDATE SET status = excluded.status, item = excluded.item`,
			c.item.ids, c.item.indexes, c.item.types, c.item.statuses, c.item.bodies)
	}
	if c.attempt.ids != nil {
		q.step("attempts", `
			UPDATE live SET attempt = a.attempt, running = a.running, resume = a.resume, due_at = now() + interval '3 seconds',
				waiting_since = CASE WHEN a.running OR a.still_waiting THEN waiting_since ELSE now() END
			FROM unnest($1::text[], $2::int[], $3::bool[], $4::bytea[], $5::bool[]) AS a (id, attempt, running, resume, still_waiting)
			WHERE response_id = a.id AND response_id = ANY($1) AND `+fenced,
			c.attempt.ids, c.attempt.numbers, c.attempt.running, c.attempt.resumes, c.attempt.stillWaiting)
	}
	if c.attempt.dequeued != nil {
		q.step("started", `UPDATE responses SET status = $2 WHERE id = ANY($1) AND `+fenced, c.attempt.dequeued, events.InProgress)
	}
	if c.end.ids != nil {
		const hiddenAt = `CASE WHEN store THEN NULL WHEN background OR keyed THEN now() + $6 ELSE now() END`
		q.step("finished", `DELETE FROM live WHERE response_id = ANY($1) AND `+fenced, c.end.ids)
		q.step("ended", `
			UPDATE responses r SET status = e.status, rule = e.rule, event_count = e.events, response = e.response, ended_at = now(), sealed = e.sealed,
				hidden_at = coalesce(hidden_at, `+hiddenAt+`), erase_at = CASE WHEN hidden_at IS NOT NULL THEN now() ELSE `+hiddenAt+` END + $7
			FROM unnest($1::text[], $2::text[], $3::text[], $4::int[], $5::bytea[], $8::bool[]) AS e (id, status, rule, events, response, sealed)
			WHERE r.id = e.id AND r.id = ANY($1) AND `+fenced,
			c.end.ids, c.end.statuses, c.end.rules, c.end.counts, c.end.responses, unstoredFor, Linger, c.end.sealed)
	}
	c.webhooks.write(&q)
	c.turns.write(&q)
	return q
}

// columns holds writes as the arrays that Commit unnests.
type columns struct {
	lease struct {
		seen       [Partitions]bool
		partitions []int32
		epochs     []int64
	}
	log struct {
		ids                          []string
		sequences, positions, counts []int32
		deltas, events               [][]byte
	}
	item struct {
		ids, types, statuses []string
		indexes              []int32
		bodies               [][]byte
	}
	attempt struct {
		ids                   []string
		numbers               []int32
		running, stillWaiting []bool
		resumes               [][]byte
		dequeued              []string
	}
	end struct {
		ids, statuses, rules, uncancelled []string
		counts                            []int32
		responses                         [][]byte
		sealed                            []bool
	}
	short    shortColumns
	webhooks webhookColumns
	turns    turnColumns
}

func push[T any](column *[]T, value T) { *column = append(*column, value) }

func (c *columns) add(w *Write, layout eventjson.Layout) {
	if !c.lease.seen[w.Lease.Partition] {
		c.lease.seen[w.Lease.Partition] = true
		push(&c.lease.partitions, int32(w.Lease.Partition))
		push(&c.lease.epochs, w.Lease.Epoch)
	}
	sealed := w.End != nil && c.short.add(w)
	if !sealed {
		push(&c.log.ids, w.ID)
		push(&c.log.sequences, int32(w.FirstSequence))
		push(&c.log.positions, int32(w.FirstDelta))
		push(&c.log.counts, int32(w.EventCount))
		push(&c.log.deltas, packHot(events.EncodeDeltas(w.Deltas)))
		push(&c.log.events, packHot(w.Events))
	}
	for index, item := range w.Items {
		push(&c.item.ids, w.ID)
		push(&c.item.indexes, int32(index))
		push(&c.item.types, string(item.Type))
		push(&c.item.statuses, string(item.Status))
		push(&c.item.bodies, layout.Item(item))
	}
	if a := w.Attempt; a != nil {
		var resume []byte
		if a.Resume != nil {
			resume = events.Encode(a.Resume)
		}
		push(&c.attempt.ids, w.ID)
		push(&c.attempt.numbers, int32(a.Number))
		push(&c.attempt.running, a.Running)
		push(&c.attempt.stillWaiting, a.StillWaiting)
		push(&c.attempt.resumes, resume)
		if a.Dequeued {
			push(&c.attempt.dequeued, w.ID)
		}
	}
	if e := w.End; e != nil {
		if e.Response.Status != events.Cancelled {
			push(&c.end.uncancelled, w.ID)
		}
		push(&c.end.ids, w.ID)
		push(&c.end.sealed, sealed)
		push(&c.end.statuses, string(e.Response.Status))
		push(&c.end.rules, e.Rule)
		push(&c.end.counts, int32(w.FirstSequence+w.EventCount))
		push(&c.end.responses, packJSON(layout.Response(e.Response)))
		c.webhooks.add(e)
		c.turns.add(e.Response)
	}
}
