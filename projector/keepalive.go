package projector

import (
	"context"
	"sync/atomic"
	"time"

	"respool/internal/protocol/writer"
	"respool/internal/wait"
)

// A keepAlive stands in for the loop's renewals while a slow commit or load delays them. Without it, two
// projectors could take the same slow work from each other for ever. It does so for at most queryTimeout
// after the last renewal, so a projector whose loop is stuck still loses its partitions.
type keepAlive struct {
	// late fires when half a lease has passed with no renewal.
	late *time.Timer
	// renewedAt is nil while the projector holds no partition.
	renewedAt atomic.Pointer[time.Time]
}

func newKeepAlive() *keepAlive {
	k := &keepAlive{late: time.NewTimer(time.Hour)}
	k.late.Stop()
	return k
}

// noteQuery follows the writer's renewals, and its resignation.
func (k *keepAlive) noteQuery(query writer.Query, sentAt time.Time, result writer.Result) {
	switch query := query.(type) {
	case writer.ReleaseLeases:
		k.renewedAt.Store(nil)
	case writer.RenewLeases:
		switch {
		case result.Err != nil:
		case len(result.Leases) == 0:
			k.renewedAt.Store(nil)
		default:
			k.renewedAt.Store(&sentAt)
			k.late.Reset(query.Lease/2 - time.Since(sentAt))
		}
	}
}

func (k *keepAlive) needed(lease time.Duration) bool {
	renewedAt := k.renewedAt.Load()
	if renewedAt == nil {
		return false
	}
	age := time.Since(*renewedAt)
	return age >= lease/2 && age < queryTimeout
}

// keepAliveWhileLate works until ctx ends.
func (p *Projector) keepAliveWhileLate(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.keepAlive.late.C:
		}
		for ctx.Err() == nil && p.keepAlive.needed(p.Lease) {
			p.keepAliveOnce(ctx)
			wait.For(ctx, p.Lease/4)
		}
	}
}

func (p *Projector) keepAliveOnce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, p.Lease)
	defer cancel()
	if err := p.Store.KeepAlive(ctx, p.Name, p.Lease); err != nil {
		p.Log.Debug("could not keep the leases alive", "error", err) // the loop warns when its own renewal fails
	}
}
