// Package report words the store's contents for a terminal.
package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"respool/store"
)

// Plain quotes text that a terminal might otherwise act on.
func Plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

// Table writes aligned columns. The first row is the heading.
func Table(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Plain(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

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
	return Table(w, rows)
}
