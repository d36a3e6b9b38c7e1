package store

import (
	"context"
	"fmt"
	"math"

	"respool/events"
	"respool/store/internal/codec"
	"respool/store/internal/layout"
)

// PromptPiece returns a range of the bytes that events.DecodePrompt reads: a response's prompt, and any text to resume from.
func (s *Store) PromptPiece(ctx context.Context, r events.PromptRequest) ([]byte, error) {
	if r.Offset < 0 || r.Offset >= math.MaxInt32 || r.Limit < 0 {
		return nil, fmt.Errorf("a prompt has no piece of %d bytes at offset %d", r.Limit, r.Offset)
	}
	limit := min(r.Limit, math.MaxInt32-1-r.Offset)
	var (
		piece, packedLayout []byte
		promptSize          int
		hasResume           bool
		stored              = storedPrompt{ctx: ctx, store: s, responseID: r.ResponseID}
	)
	err := s.pool.QueryRow(ctx, `
		SELECT substring(prompt FROM $2::int FOR $3::int), coalesce(length(prompt), 0),
			prompt_layout, coalesce(prompt_history_id, 0), resume IS NOT NULL
		FROM live WHERE response_id = $1`, r.ResponseID, r.Offset+1, limit).
		Scan(&piece, &promptSize, &packedLayout, &stored.historyID, &hasResume)
	if err != nil {
		return nil, notFound(err)
	}
	if packedLayout != nil {
		var l layout.Layout
		if err := codec.UnpackDocument(packedLayout, &l); err != nil {
			return nil, fmt.Errorf("read the prompt's layout: %w", err)
		}
		promptSize = l.Size()
		piece, err = l.Read(stored, r.Offset, r.Offset+limit)
		if err != nil {
			return nil, err
		}
	}
	if !hasResume || len(piece) == limit {
		return piece, nil
	}

	if r.Offset <= promptSize {
		piece = append(piece, '\n')
	}
	resumeOffset := max(r.Offset-promptSize-len("\n"), 0)
	var resume []byte
	err = s.pool.QueryRow(ctx, `SELECT substring(resume FROM $2::int FOR $3::int) FROM live WHERE response_id = $1`,
		r.ResponseID, resumeOffset+1, limit-len(piece)).Scan(&resume)
	return append(piece, resume...), notFound(err)
}

// A storedPrompt is the layout.Storage of one call of PromptPiece. It returns ErrNotFound if the response has ended meanwhile.
type storedPrompt struct {
	ctx        context.Context
	store      *Store
	responseID string
	historyID  int64
}

var columnRangeSQL = map[layout.Column]string{
	layout.Rest:    `SELECT substring(prompt_rest FROM $2::int FOR $3::int) FROM live WHERE response_id = $1`,
	layout.Request: `SELECT substring(request FROM $2::int FOR $3::int) FROM responses WHERE id = $1`,
	layout.Input:   `SELECT substring(input FROM $2::int FOR $3::int) FROM responses WHERE id = $1`,
}

func (p storedPrompt) Range(column layout.Column, from, to int) ([]byte, error) {
	var data []byte
	err := p.store.pool.QueryRow(p.ctx, columnRangeSQL[column], p.responseID, from+1, to-from).Scan(&data)
	return data, notFound(err)
}

func (p storedPrompt) Chunks(digests [][]byte) (map[string][]byte, error) {
	const sql = `
		SELECT wanted, (SELECT data FROM prompt_chunks WHERE history_id = $1 AND digest = wanted) FROM unnest($2::bytea[]) AS wanted`
	chunks := make(map[string][]byte, len(digests))
	var digest, data []byte
	err := p.store.each(p.ctx, sql, []any{p.historyID, digests}, []any{&digest, &data}, func() error {
		if data == nil {
			return ErrNotFound
		}
		chunks[string(digest)] = data
		return nil
	})
	return chunks, err
}
