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

// Embed starts one. JetStream insists on a folder, although the job stream
// lives in memory.
func Embed(dir string) (*Embedded, error) {
	s, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: dir, JetStreamMaxMemory: 1 << 30, JetStreamMaxStore: 1 << 20,
	})
	if err != nil {
		return nil, fmt.Errorf("start the embedded NATS: %w", err)
	}
	s.Start()
	if !s.ReadyForConnections(30*time.Second) || !s.JetStreamEnabled() {
		s.Shutdown()
		return nil, errors.New("the embedded NATS did not start; check that " + dir + " is writable")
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
