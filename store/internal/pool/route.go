package pool

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

var errPassedOver = errors.New("this host was not the primary when it was last tried")

// A route is the connections to one primary. Cutting it closes their sockets, which
// ends every wait on them at once, even if the other end has gone silent.
type route struct {
	open context.Context
	cut  context.CancelFunc
	// passedOver are the addresses that come before the primary's in the URL. Each could cost a whole connect timeout.
	passedOver []string
}

func newRoute(passedOver []string) *route {
	r := &route{passedOver: passedOver}
	r.open, r.cut = context.WithCancel(context.Background())
	return r
}

// dialer returns a dial function whose sockets belong to the route. The driver also uses it to cancel a statement.
func (r *route) dialer(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if slices.Contains(r.passedOver, address) {
			return nil, errPassedOver
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.open, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn, forget: context.AfterFunc(r.open, func() { _ = conn.Close() })}, nil
	}
}

type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}
