// Package migrations contains the schema as goose files. A file never changes
// once it is released: a later one alters what it made.
package migrations

import "embed"

// FS contains the files.
//
//go:embed *.sql
var FS embed.FS
