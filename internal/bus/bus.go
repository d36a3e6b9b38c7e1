// Package bus owns respool's NATS subjects, and the job stream of the first release. NATS is only
// transport: any message may be lost, and nothing here is needed after a restart.
package bus

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"respool/events"
	"respool/internal/outage"
)

// A Bus is one connection to NATS.
type Bus struct {
	conn *nats.Conn
	js   jetstream.JetStream
	log  *slog.Logger
	// namespace starts every subject.
	namespace string

	resubscriber *resubscriber
}

var validNamespace = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// ErrNamespace is for a namespace that cannot start a subject.
var ErrNamespace = errors.New("may hold only lower-case letters, digits and hyphens")

// Connect dials NATS, and keeps reconnecting for as long as the bus is open.
// Deployments that share a NATS account need namespaces of their own.
func Connect(url, namespace string, log *slog.Logger, options ...nats.Option) (*Bus, error) {
	if !validNamespace.MatchString(namespace) {
		return nil, fmt.Errorf("the NATS namespace %q %w", namespace, ErrNamespace)
	}
	resubscriber := new(resubscriber)
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Name("respool"),
		nats.MaxReconnects(-1),
		// Credentials are refused for a while when they are rotated, or when an authorisation service is down.
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		// The default jitter with TLS is a second, in which a worker would be taken for dead.
		nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		// Senders retry with fresh state, so a backlog would only be stale.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(2 * time.Second),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("reconnected to NATS") }),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) {
			log.Warn("NATS reported an error", "error", err)
			resubscriber.noteError(conn, err)
		}),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Bus{conn: conn, js: js, log: log, namespace: namespace, resubscriber: resubscriber}, nil
}

// Close sends what is waiting and hangs up.
func (b *Bus) Close() { b.conn.Close() }

// Connected reports whether the connection is believed to be up.
func (b *Bus) Connected() bool { return b.conn.IsConnected() }

// Closed reports whether the connection will never be made again. The client library gives up after an error that it does not know.
func (b *Bus) Closed() bool { return b.conn.IsClosed() }

// Ping makes a round trip to the server.
func (b *Bus) Ping() error {
	if !b.Connected() {
		return nats.ErrDisconnected
	}
	return b.conn.FlushTimeout(time.Second)
}

// MaxContent is how many bytes of content to put in one message. It leaves half of
// the server's limit for what goes around the content.
func (b *Bus) MaxContent() int { return int(max(min(b.conn.MaxPayload(), 1<<20)/2, 1)) }

// A Subscription delivers messages until it is cancelled.
type Subscription struct{ subs []*nats.Subscription }

// Cancel ends the subscription. A handler may still be running.
func (s Subscription) Cancel() {
	for _, sub := range s.subs {
		_ = sub.Unsubscribe() // fails only on a closed connection
	}
}

// listen subscribes, in a queue group unless that is empty. The client library
// renews subscriptions after a reconnect, so only a closed bus can refuse one.
func (b *Bus) listen(subject, group string, handle func(*nats.Msg) error) Subscription {
	sub, err := b.conn.QueueSubscribe(subject, group, func(msg *nats.Msg) {
		if err := handle(msg); err != nil {
			b.log.Warn("dropped a message", "subject", subject, "error", err)
		}
	})
	if err != nil {
		b.log.Warn("could not subscribe", "subject", subject, "error", err)
		return Subscription{}
	}
	return Subscription{[]*nats.Subscription{sub}}
}

// send publishes a message and waits for nothing. The protocol recovers from its loss.
func (b *Bus) send(subject, reply string, data []byte) {
	err := b.conn.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: data})
	if err != nil && b.Connected() {
		b.log.Warn("could not publish", "subject", subject, "error", err)
	}
}

func (b *Bus) request(ctx context.Context, subject string, question any, timeout time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := b.conn.RequestWithContext(ctx, subject, events.Encode(question))
	switch {
	case err != nil && !b.Connected():
		return nil, fmt.Errorf("%w: %w", outage.NoNATS, err)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("%w: %w", outage.NoAnswer, err)
	}
	return reply, err
}

// subjectToken stands for the name of a model or a worker in a subject, where
// its own dots, spaces and wildcards would be syntax.
func subjectToken(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:12])
}
