// Package report describes the store's contents for a terminal.
package report

import (
	"io"
	"time"

	"respool/internal/terminal"
	"respool/store"
)

// Keys lists API keys.
func Keys(w io.Writer, keys []store.Key) error {
	rows := [][]string{{"ID", "TENANT", "CREATED", "REVOKED"}}
	for _, key := range keys {
		revoked := "-"
		if key.RevokedAt != nil {
			revoked = key.RevokedAt.UTC().Format(time.RFC3339)
		}
		rows = append(rows, []string{key.ID, key.Tenant, key.CreatedAt.UTC().Format(time.RFC3339), revoked})
	}
	return terminal.Table(w, rows)
}
