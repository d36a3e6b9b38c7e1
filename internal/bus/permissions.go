package bus

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	minResubscribeWait = time.Second
	maxResubscribeWait = 8 * time.Second
)

// A resubscriber gets back the subscriptions that NATS has refused or revoked. The server drops
// them and keeps the connection, and the client library sends them again only when it reconnects.
type resubscriber struct {
	mu sync.Mutex
	// pending says that a subscription is missing, and a reconnect is planned.
	pending bool
	wait    time.Duration
	triedAt time.Time
}

// noteError plans a reconnect if the error is the refusal of a subscription that respool needs.
func (r *resubscriber) noteError(conn *nats.Conn, err error) {
	if !refusesNeededSubscription(err) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending {
		return
	}
	r.pending = true
	if time.Since(r.triedAt) > maxResubscribeWait {
		r.wait = 0
	}
	r.wait = min(max(2*r.wait, minResubscribeWait), maxResubscribeWait)
	time.AfterFunc(r.wait, func() {
		r.mu.Lock()
		r.pending, r.triedAt = false, time.Now()
		r.mu.Unlock()
		_ = conn.ForceReconnect() // fails only on a closed connection
	})
}

// refusesNeededSubscription leaves out a worker's presence and the overheard jobs, without which respool is only slower.
func refusesNeededSubscription(err error) bool {
	text := err.Error()
	optional := strings.Contains(text, `.presence"`) || strings.Contains(text, `.job.>"`)
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(text, "for Subscription") && !optional
}

// LacksSubscription reports whether NATS's permissions have refused a subscription that respool needs.
func (b *Bus) LacksSubscription() bool {
	b.resubscriber.mu.Lock()
	defer b.resubscriber.mu.Unlock()
	return b.resubscriber.pending
}
