package app

import (
	"context"
	"errors"
	"fmt"
	"os"

	"respool/internal/provision/localpg"
	"respool/store"
)

// Storage is how a command that is not a server finds the store.
type Storage struct {
	DatabaseURL string `env:"RESPOOL_DATABASE_URL,DATABASE_URL" placeholder:"URL" help:"Postgres. Without it, the one under --data-dir."`
	DataDir
}

// Access says what a command may do to find a store.
type Access int

const (
	// Existing opens a store as it is, and changes nothing.
	Existing Access = iota
	// Migrated brings the schema up to date, and creates the data folder if need be.
	Migrated
)

// With opens the store for the length of use. Under --data-dir it joins the
// Postgres of a running serve, or else runs that Postgres itself.
func (s *Storage) With(ctx context.Context, access Access, use func(*store.Store) error) (err error) {
	url := s.DatabaseURL
	if url == "" {
		if entries, _ := os.ReadDir(s.Dir); len(entries) == 0 && access == Existing {
			return fmt.Errorf("there is no respool data in %s; give --data-dir or --database-url", s.Dir)
		}
		postgres, startErr := startPostgres(ctx, s.Dir, nil)
		switch {
		case startErr == nil:
			defer func() { err = errors.Join(err, postgres.Stop()) }()
			url = postgres.URL()
		case errors.Is(startErr, localpg.ErrInUse):
			url, err = localpg.URLOf(s.Dir)
			if err != nil {
				return err
			}
		default:
			return startErr
		}
	}
	opened, err := connectStore(ctx, url)
	if err != nil {
		return err
	}
	defer opened.Close()
	if access == Migrated {
		err = migrate(ctx, opened)
	}
	if err == nil {
		err = opened.CheckSchema(ctx)
	}
	if err == nil {
		err = use(opened)
	}
	return explainPooler(opened, err)
}
