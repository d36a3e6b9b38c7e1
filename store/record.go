package store

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"respool/events"
	"respool/internal/budget"
	"respool/store/internal/codec"
	"respool/store/internal/query"
)

// A Record is all that is stored about one response's output, as of one
// moment. Nothing in it has been checked, and a column that cannot be decoded
// sets a Damage field instead of failing the read.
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

// Records returns the responses that a filter selects, newest first. It is one
// statement, so a commit, a seal or an erasure shows wholly or not at all.
func (s *Store) Records(ctx context.Context, f Filter) ([]*Record, error) {
	if err := s.claimRecords(ctx, f); err != nil {
		return nil, err
	}
	var (
		all                                   []*Record
		row                                   Record
		request, final                        []byte
		sequences, positions, counts, indexes []int
		packedDeltas, packedEvents, items     [][]byte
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
		&sequences, &positions, &counts, &packedDeltas, &packedEvents, &indexes, &types, &statuses, &items,
	}, func() error {
		record := row
		record.RequestDamage = codec.UnpackDocument(request, &record.Request)
		if final != nil {
			record.ResponseDamage = codec.UnpackDocument(final, &record.Response)
		}
		for i := range sequences {
			part := LogRow{FirstSequence: sequences[i], FirstDelta: positions[i], EventCount: counts[i]}
			part.Deltas, part.DeltasDamage = codec.UnpackDeltas(packedDeltas[i])
			part.Events, part.EventsDamage = codec.UnpackEvents(packedEvents[i])
			record.Log = append(record.Log, part)
		}
		for i := range indexes {
			item := ItemRow{Index: indexes[i], Type: events.ItemType(types[i]), Status: events.Status(statuses[i]), Item: items[i]}
			record.Items = append(record.Items, item)
		}
		all = append(all, &record)
		return nil
	})
	return all, err
}

// These are about how many bytes an audit takes for each delta, and for each unpacked byte.
const deltaCost, byteCost = 400, 3

// claimRecords waits until the budget.Claim of ctx, if it has one, has the memory to audit the records that a filter selects.
func (s *Store) claimRecords(ctx context.Context, f Filter) error {
	claim := budget.ClaimOf(ctx)
	if claim == nil {
		return nil
	}
	var (
		size, deltas, count, firstDelta int
		packedDeltas, packedEvents      []byte
	)
	where, args := f.where()
	err := s.each(ctx, `
		SELECT l.* FROM (SELECT id FROM responses WHERE `+where+`) r, LATERAL (
			SELECT first_delta, event_count, `+codec.SummarySQL("deltas")+`, `+codec.SummarySQL("events")+` FROM log WHERE response_id = id
		) l`, args, []any{&firstDelta, &count, &packedDeltas, &packedEvents}, func() error {
		size += codec.UnpackedSize(packedDeltas) + codec.EventsSize(packedEvents, count)
		deltas = max(deltas, firstDelta+count)
		return nil
	})
	if err != nil {
		return err
	}
	return claim.Resize(ctx, claim.Size()+size*byteCost+deltas*deltaCost)
}

// Deltas returns up to limit raw deltas of a tenant's response, from an index on.
func (s *Store) Deltas(ctx context.Context, tenant, id string, from, limit int) ([]events.Delta, error) {
	var (
		page   []events.Delta
		first  int
		packed []byte
		found  bool
	)
	limit = max(limit, 0)
	if claim := budget.ClaimOf(ctx); claim != nil {
		if err := claim.Resize(ctx, claim.Size()+limit*deltaCost); err != nil {
			return nil, err
		}
	}
	err := metered(ctx, itemCost, func(m *meter) error {
		page = nil
		// The page starts at the row that contains the first delta wanted.
		sql := `
			SELECT first_delta, ` + m.column("deltas") + ` FROM log
			WHERE response_id = (SELECT id FROM responses WHERE id = $2 AND ` + visible + `) AND first_delta <= $3::bigint + $4
				AND first_delta >= (SELECT max(first_delta) FROM log WHERE response_id = $2 AND first_delta <= $3::bigint)
			ORDER BY first_sequence, first_delta`
		return s.each(ctx, sql, []any{tenant, id, from, limit}, []any{&first, &packed}, func() error {
			found = true
			if !m.take(packed) {
				return nil
			}
			list, err := codec.UnpackDeltas(packed)
			for i, delta := range list {
				if first+i == from+len(page) && len(page) < limit {
					page = append(page, delta)
				}
			}
			return err
		})
	})
	if err == nil && !found {
		return nil, ErrNotFound
	}
	return page, err
}

// Restore replaces the projection of a response whose log has ended, and which
// no projector will therefore write again. It does not touch the log.
func (s *Store) Restore(ctx context.Context, id string, p *Projection) error {
	return s.exec(ctx, `
		WITH restored AS (
			UPDATE responses SET model = @model, background = @background, store = @store, previous_id = nullif(@previous_id, ''),
				metadata_digests = @metadata_digests,
				-- The log has only whole seconds, so a time within the right second is kept.
				created_at = CASE WHEN date_trunc('second', created_at) = to_timestamp(@created_at::bigint) THEN created_at
					ELSE to_timestamp(@created_at::bigint) END,
				status = @status, rule = nullif(@rule, ''), event_count = @event_count, response = @response, ended_at = coalesce(ended_at, now())
			WHERE id = @id RETURNING id
		), finished AS (
			DELETE FROM live WHERE response_id = @id
		), extra AS (
			DELETE FROM response_items WHERE response_id = (SELECT id FROM restored) AND output_index <> ALL(@item_index::int[])
		)
		INSERT INTO response_items (response_id, output_index, type, status, item)
		SELECT id, i.* FROM restored, unnest(@item_index::int[], @item_type::text[], @item_status::text[], @item::bytea[]) i
		ON CONFLICT (response_id, output_index) DO UPDATE SET type = excluded.type, status = excluded.status, item = excluded.item`,
		pgx.StrictNamedArgs{
			"id":               id,
			"model":            p.Model,
			"background":       p.Background,
			"store":            p.Store,
			"previous_id":      p.PreviousID,
			"metadata_digests": p.MetadataDigests,
			"created_at":       p.CreatedAt,
			"status":           p.Status,
			"rule":             p.Rule,
			"event_count":      p.EventCount,
			"response":         codec.PackDocument(p.Response),
			"item_index":       query.Column(p.Items, func(r ItemRow) int32 { return int32(r.Index) }),
			"item_type":        query.Column(p.Items, func(r ItemRow) string { return string(r.Type) }),
			"item_status":      query.Column(p.Items, func(r ItemRow) string { return string(r.Status) }),
			"item":             query.Column(p.Items, func(r ItemRow) []byte { return r.Item }),
		})
}
