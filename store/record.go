package store

import (
	"context"
	"encoding/json"

	"respool/events"
)

// A Record is all that is stored about one response's output, as of one
// moment. Nothing in it has been checked, and what cannot be decoded is named
// rather than refused.
type Record struct {
	ID          string
	Tenant      string
	FoldVersion int
	Request     events.Request
	Log         []LogRow
	Projection
	// RequestDamage and ResponseDamage say why those columns could not be decoded.
	RequestDamage, ResponseDamage error
}

// A Projection is the part of a record that repeats what its log says.
type Projection struct {
	Model             string
	Background, Store bool
	PreviousID        string
	// CreatedAt is in Unix seconds.
	CreatedAt       int64
	MetadataDigests [][]byte
	Status          events.Status
	// Live says that it has a row in the live table, and Ended that it has an ended_at.
	Live, Ended bool
	// Rule, EventCount and Response are zero until the end.
	Rule       string
	EventCount int
	Response   json.RawMessage
	Items      []ItemRow
}

// An ItemRow is a row of response_items.
type ItemRow struct {
	Index  int
	Type   events.ItemType
	Status events.Status
	Item   []byte
}

// A LogRow is a hot or a sealed row of a log.
type LogRow struct {
	FirstSequence, FirstDelta, EventCount int

	Deltas                     []events.Delta
	Events                     []events.Event
	DeltasDamage, EventsDamage error
}

// Records gives the responses that a filter selects, newest first. It is one
// statement, so a commit, a seal or an erasure shows wholly or not at all.
func (s *Store) Records(ctx context.Context, f Filter) ([]*Record, error) {
	var (
		all                                   []*Record
		row                                   Record
		request, final                        []byte
		sequences, positions, counts, indexes []int
		deltas, written, items                [][]byte
		types, statuses                       []string
	)
	where, args := f.where()
	err := s.each(ctx, `
		SELECT id, tenant, fold_version, model, background, store, coalesce(previous_id, ''),
			CASE WHEN isfinite(created_at) THEN floor(extract(epoch FROM created_at))::bigint ELSE 0 END,
			metadata_digests, status, EXISTS (SELECT FROM live WHERE response_id = id), ended_at IS NOT NULL,
			coalesce(rule, ''), coalesce(event_count, 0), request, response, l.*, i.*
		FROM (SELECT * FROM responses WHERE `+where+`) r, LATERAL (
			SELECT array_agg(first_sequence), array_agg(first_delta), array_agg(event_count), array_agg(deltas), array_agg(events)
			FROM (SELECT * FROM log WHERE response_id = id ORDER BY first_sequence, first_delta) ordered
		) l, LATERAL (
			SELECT array_agg(output_index), array_agg(type), array_agg(status), array_agg(item)
			FROM (SELECT * FROM response_items WHERE response_id = id ORDER BY output_index) ordered
		) i ORDER BY id DESC`, args, []any{
		&row.ID, &row.Tenant, &row.FoldVersion, &row.Model, &row.Background, &row.Store, &row.PreviousID, &row.CreatedAt,
		&row.MetadataDigests, &row.Status, &row.Live, &row.Ended, &row.Rule, &row.EventCount, &request, &final,
		&sequences, &positions, &counts, &deltas, &written, &indexes, &types, &statuses, &items,
	}, func() error {
		record := row
		record.RequestDamage = unpackDocument(request, &record.Request)
		if final != nil {
			record.ResponseDamage = unpackDocument(final, &record.Response)
		}
		for i := range sequences {
			part := LogRow{FirstSequence: sequences[i], FirstDelta: positions[i], EventCount: counts[i]}
			part.Deltas, part.DeltasDamage = unpackDeltas(deltas[i])
			part.Events, part.EventsDamage = unpackEvents(written[i])
			record.Log = append(record.Log, part)
		}
		for i := range indexes {
			record.Items = append(record.Items, ItemRow{indexes[i], events.ItemType(types[i]), events.Status(statuses[i]), items[i]})
		}
		all = append(all, &record)
		return nil
	})
	return all, err
}

// Restore replaces the projection of a response whose log has ended, and which
// no projector will therefore write again. It does not touch the log.
func (s *Store) Restore(ctx context.Context, id string, p *Projection) error {
	indexes := []int32{}
	var (
		types, statuses []string
		bodies          [][]byte
	)
	for _, item := range p.Items {
		push(&indexes, int32(item.Index))
		push(&types, string(item.Type))
		push(&statuses, string(item.Status))
		push(&bodies, item.Item)
	}
	return s.exec(ctx, `
		WITH restored AS (
			UPDATE responses SET model = $2, background = $3, store = $4, previous_id = nullif($5, ''), metadata_digests = $7,
				created_at = CASE WHEN date_trunc('second', created_at) = to_timestamp($6::bigint) THEN created_at ELSE to_timestamp($6::bigint) END,
				status = $8, rule = nullif($9, ''), event_count = $10, response = $11, ended_at = coalesce(ended_at, now())
			WHERE id = $1 RETURNING id
		), finished AS (
			DELETE FROM live WHERE response_id = $1
		), extra AS (
			DELETE FROM response_items WHERE response_id = (SELECT id FROM restored) AND output_index <> ALL($12)
		)
		INSERT INTO response_items SELECT id, i.* FROM restored, unnest($12::int[], $13::text[], $14::text[], $15::bytea[]) i
		ON CONFLICT (response_id, output_index) DO UPDATE SET type = excluded.type, status = excluded.status, item = excluded.item`,
		id, p.Model, p.Background, p.Store, p.PreviousID, p.CreatedAt, p.MetadataDigests,
		p.Status, p.Rule, p.EventCount, packDocument(p.Response), indexes, types, statuses, bodies)
}
