package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"respool/events"
	"respool/store/internal/codec"
	"respool/store/internal/layout"
	"respool/store/internal/query"
)

// A Thread says where the history of a prompt came from. The responses of one thread share a stored copy of that history.
type Thread struct {
	// ID is the conversation's, or that of the chain's first response. If it is empty, nothing is shared.
	ID string
	// Sources must include everything that the history has text from. The copy is erased when one of them is.
	Sources []Source
}

// A Source is a response, or else an item of a conversation.
type Source struct {
	ResponseID string
	ItemID     string
	// ConversationID is empty for an item that FindItems found.
	ConversationID string
}

func (s Source) digest() []byte {
	return layout.Digest([]byte(s.ResponseID + "/" + s.ConversationID + "/" + s.ItemID))
}

// AddTurns adds responses to the sources.
func (t *Thread) AddTurns(turns []Turn) {
	for i := range turns {
		t.Sources = append(t.Sources, Source{ResponseID: turns[i].ID})
	}
}

// AddItems adds items of a conversation to the sources.
func (t *Thread) AddItems(conversationID string, items []events.Item) {
	for i := range items {
		t.Sources = append(t.Sources, Source{ConversationID: conversationID, ItemID: items[i].ID})
	}
}

const (
	// historyIdleTime is how long a history is kept for its thread's next turn.
	historyIdleTime = time.Hour
	// historyAcceptTime is how long a history that has lost a source is kept for an accept that has just written to it.
	historyAcceptTime = 2 * time.Second
	// maxChunkWrite is about how many bytes of text one statement adds to a history.
	maxChunkWrite = 4 << 20

	// lostSource is true of a row of prompt_sources whose source has been erased.
	lostSource = `response_id IS NULL AND item_id IS NULL`
)

// isHistoryGone reports whether a write failed because its history had just been erased.
func isHistoryGone(err error) bool {
	const foreignKeyViolation = "23503"
	refusal, ok := errors.AsType[sqlError](err)
	return ok && refusal.SQLState() == foreignKeyViolation
}

// storeHistory writes the chunks and sources that a thread's history lacks, and returns the history's id.
func (s *Store) storeHistory(ctx context.Context, tenant string, thread Thread, chunks []layout.Chunk) (int64, error) {
	id, err := s.openHistory(ctx, tenant, thread.ID)
	if err != nil {
		return 0, err
	}
	chunks, err = missingFrom(ctx, s, "prompt_chunks", id, chunks, func(c layout.Chunk) []byte { return c.Digest })
	if err != nil {
		return 0, err
	}
	sources, err := missingFrom(ctx, s, "prompt_sources", id, thread.Sources, Source.digest)
	if err != nil {
		return 0, err
	}
	// The sources go with the first chunks, so that no text is ever stored without its source.
	for {
		count, size := 0, 0
		for count < len(chunks) && size < maxChunkWrite {
			size += len(chunks[count].Data)
			count++
		}
		if err := s.extendHistory(ctx, tenant, id, sources, chunks[:count]); err != nil {
			return 0, err
		}
		sources, chunks = nil, chunks[count:]
		if len(chunks) == 0 {
			return id, nil
		}
	}
}

// openHistory returns the id of a thread's history. It begins a new one if the last has lost a source.
func (s *Store) openHistory(ctx context.Context, tenant, thread string) (int64, error) {
	var (
		id         int64
		generation int
		hasLost    bool
	)
	err := s.pool.QueryRow(ctx, `
		SELECT id, generation, EXISTS (SELECT FROM prompt_sources WHERE history_id = id AND `+lostSource+`)
		FROM prompt_histories WHERE tenant = $1 AND thread = $2 ORDER BY generation DESC LIMIT 1`, tenant, thread).
		Scan(&id, &generation, &hasLost)
	needsNew := hasLost || errors.Is(err, pgx.ErrNoRows)
	if !needsNew {
		return id, err
	}
	err = s.pool.QueryRow(ctx, `
		INSERT INTO prompt_histories (tenant, thread, generation) VALUES ($1, $2, $3)
		ON CONFLICT (tenant, thread, generation) DO UPDATE SET used_at = now() RETURNING id`, tenant, thread, generation+1).Scan(&id)
	return id, err
}

// missingFrom returns the values for whose digests a history has no row in a table. It only reads.
func missingFrom[T any](ctx context.Context, s *Store, table string, historyID int64, values []T, digest func(T) []byte) ([]T, error) {
	// A subquery for each digest uses the primary key, whatever Postgres believes about the size of the table.
	sql := `
		SELECT n - 1 FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (digest, n)
		WHERE (SELECT true FROM ` + table + ` WHERE history_id = $1 AND digest = wanted.digest) IS NULL`
	var (
		missing []T
		index   int
	)
	err := s.each(ctx, sql, []any{historyID, query.Column(values, digest)}, []any{&index}, func() error {
		missing = append(missing, values[index])
		return nil
	})
	return missing, err
}

// extendHistorySQL begins by locking the history's row, so that writers of one history take turns and cannot deadlock.
// A source that is gone, or is being erased, gets an empty row. Any other is locked until its row can be seen.
const extendHistorySQL = `
	WITH history AS MATERIALIZED (
		UPDATE prompt_histories SET used_at = now() WHERE id = $2 RETURNING id
	), new_sources AS (
		INSERT INTO prompt_sources (history_id, digest, response_id, item_id, conversation_id)
		SELECT history.id, s.digest, response.id, item.item_id, item.conversation_id
		FROM history, unnest($3::bytea[], $4::text[], $5::bytea[], $6::text[]) AS s (digest, response_id, item_id, conversation_id)
		LEFT JOIN LATERAL (
			SELECT id FROM responses WHERE id = s.response_id FOR KEY SHARE SKIP LOCKED
		) response ON true
		LEFT JOIN LATERAL (
			SELECT item_id, conversation_id FROM conversation_items
			WHERE item_id = s.item_id AND conversation_id = coalesce(nullif(s.conversation_id, ''), (
				SELECT max(conversation_id) FROM conversation_items JOIN conversations ON id = conversation_id
				WHERE item_id = s.item_id AND tenant = $1
			)) FOR KEY SHARE SKIP LOCKED
		) item ON true
		ON CONFLICT DO NOTHING
	), new_chunks AS (
		INSERT INTO prompt_chunks (history_id, digest, data)
		SELECT history.id, c.digest, c.data FROM history, unnest($7::bytea[], $8::bytea[]) AS c (digest, data)
		ON CONFLICT DO NOTHING
	)
	SELECT FROM history`

// extendHistory writes nothing if the history has just been erased. The accept that follows then fails, and tries again.
func (s *Store) extendHistory(ctx context.Context, tenant string, id int64, sources []Source, chunks []layout.Chunk) error {
	return s.exec(ctx, extendHistorySQL, tenant, id,
		query.Column(sources, Source.digest),
		query.Column(sources, func(s Source) string { return s.ResponseID }),
		query.Column(sources, func(s Source) []byte { return []byte(s.ItemID) }),
		query.Column(sources, func(s Source) string { return s.ConversationID }),
		query.Column(chunks, func(c layout.Chunk) []byte { return c.Digest }),
		query.Column(chunks, func(c layout.Chunk) []byte { return codec.Pack(c.Data) }))
}

// EraseHistories erases up to limit of the histories that no unfinished response needs, and returns how many.
// It takes those that have lost a source, and those whose thread has had no turn for an hour.
func (s *Store) EraseHistories(ctx context.Context, limit int) (int, error) {
	tag, err := s.pool.Exec(ctx, `
		DELETE FROM prompt_histories WHERE id = ANY(ARRAY(
			SELECT id FROM prompt_histories h
			WHERE id = ANY(ARRAY(
				SELECT history_id FROM prompt_sources WHERE `+lostSource+`
				UNION
				SELECT id FROM prompt_histories WHERE used_at < now() - $2::interval
			))
			AND used_at < now() - $3::interval
			AND (SELECT true FROM live WHERE prompt_history_id = h.id LIMIT 1) IS NULL
			LIMIT $1 FOR UPDATE SKIP LOCKED
		))`, limit, historyIdleTime, historyAcceptTime)
	return int(tag.RowsAffected()), err
}
