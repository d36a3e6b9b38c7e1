package store

import "context"

// Secret returns the secret of this name. If there is none yet, fresh becomes it.
func (s *Store) Secret(ctx context.Context, name string, fresh []byte) (value []byte, err error) {
	// The update changes nothing. It is there because DO NOTHING would return no row.
	err = s.pool.QueryRow(ctx, `
		INSERT INTO secrets (name, value) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING value`, name, fresh).Scan(&value)
	return value, err
}
