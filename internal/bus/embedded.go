package bus

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embedded is a NATS server inside this process, with no open port.
type Embedded struct{ server *server.Server }

// Embed starts one. It needs no JetStream, because no process of another release can reach it.
func Embed() (*Embedded, error) {
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, fmt.Errorf("start the embedded NATS: %w", err)
	}
	s.Start()
	if !s.ReadyForConnections(30 * time.Second) {
		s.Shutdown()
		return nil, errors.New("the embedded NATS did not start")
	}
	return &Embedded{s}, nil
}

// Option makes Connect reach this server, whatever URL it is given.
func (e *Embedded) Option() nats.Option { return nats.InProcessServer(e.server) }

// Stop shuts the server down.
func (e *Embedded) Stop() {
	e.server.Shutdown()
	e.server.WaitForShutdown()
}
