package app

import (
	"context"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"

	"respool/internal/bus"
	"respool/internal/localpg"
	"respool/store"
)

// openStore connects to Postgres, or runs one, and migrates it.
func (p *process) openStore(ctx context.Context) (err error) {
	if !p.needsStore() {
		return nil
	}
	url := p.DatabaseURL
	if url == "" {
		postgres, err := localpg.Start(ctx, localpg.Config{Dir: p.DataDir.Dir, Progress: os.Stderr, Log: p.log})
		if err != nil {
			return err
		}
		p.onStop(func() {
			if err := postgres.Stop(); err != nil {
				p.log.Warn("Postgres did not stop cleanly", "error", err)
			}
		})
		url = postgres.URL()
	}
	if p.store, err = store.Open(ctx, url); err != nil {
		return err
	}
	p.onStop(p.store.Close)
	if err := p.store.Migrate(ctx); err != nil || p.Projector == nil {
		return err
	}
	// Projectors on different buses would split the partitions and never hear
	// each other's workers.
	claim := p.store.JoinFleet
	if p.NATSURL == "" {
		claim = p.store.TakeSoleCharge
	}
	release, err := claim(ctx)
	if err == nil {
		p.onStop(release)
	}
	return err
}

// openBus connects to NATS, or embeds one.
func (p *process) openBus() (err error) {
	options := p.NATS.options()
	if p.NATSURL == "" {
		dir := filepath.Join(p.DataDir.Dir, "nats")
		// With an outside Postgres nothing else needs the data folder.
		if p.DatabaseURL != "" {
			if dir, err = os.MkdirTemp("", "respool-nats-"); err != nil {
				return err
			}
			p.onStop(func() { _ = os.RemoveAll(dir) })
		}
		embedded, err := bus.Embed(dir)
		if err != nil {
			return err
		}
		p.onStop(embedded.Stop)
		options = []nats.Option{embedded.Option()}
	}
	if p.bus, err = bus.Connect(p.NATSURL, p.NATSNamespace, p.log, options...); err != nil {
		return err
	}
	p.onStop(p.bus.Close)
	return nil
}

func (n *NATS) options() (options []nats.Option) {
	if n.NATSCreds != "" {
		options = append(options, nats.UserCredentials(n.NATSCreds))
	}
	if n.NATSCA != "" {
		options = append(options, nats.RootCAs(n.NATSCA))
	}
	if n.NATSCert != "" {
		options = append(options, nats.ClientCert(n.NATSCert, n.NATSKey))
	}
	return options
}
