// Package chaos runs a fleet of the built binary under load, breaks its parts,
// and checks every accepted response against the store. It has a Postgres and a
// NATS cluster of its own, since it kills them.
package chaos

import (
	"flag"
	"os"
	"testing"
	"time"

	"respool/integration/internal/rig"
)

var (
	seed      = flag.Uint64("seed", 1, "chooses the faults, their targets and lengths, and the requests")
	responses = flag.Int("responses", 200, "the load goes on until at least this many responses have been accepted")
	faults    = flag.Int("faults", len(kinds), "how many faults to inject; every kind is used before any is repeated")
	lease     = flag.Duration("lease", time.Second, "the projectors' --lease, by which the faults' lengths are scaled")
	rate      = flag.Int("rate", 8, "new clients a second")
)

func TestMain(m *testing.M) {
	config := os.Getenv(natsVariable)
	if config != "" {
		serveNATS(config)
	}
	rig.Main(m)
}
