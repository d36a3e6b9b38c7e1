package outages

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/bus"
	"respool/internal/testkit"
)

// startNATS runs a server from a configuration, and returns a function that reloads it with another.
func startNATS(t *testing.T, config string) (s *server.Server, reload func(config string)) {
	dir, address := t.TempDir(), rig.FreeAddress(t)
	path := filepath.Join(dir, "nats.conf")
	write := func(config string) {
		text := fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n%s", address, dir, config)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	write(config)
	options, err := server.ProcessConfigFile(path)
	require.NoError(t, err)
	options.NoSigs, options.NoLog = true, true
	s, err = server.NewServer(options)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	require.True(t, s.ReadyForConnections(testkit.WaitTimeout))
	return s, func(config string) {
		write(config)
		require.NoError(t, s.Reload())
	}
}

func withLogin(s *server.Server) string { return strings.Replace(s.ClientURL(), "//", "//u:right@", 1) }

func TestServiceReturnsAfterNATSHasRefusedTheCredentials(t *testing.T) {
	t.Parallel()
	const login = `authorization { user: u, password: %s }`
	nats, reload := startNATS(t, fmt.Sprintf(login, "right"))
	fleet := rig.NewFleet(t)
	fleet.NATSURL = withLogin(nats)
	p := fleet.Start("serve", "--engine", newEngine(t, nil).URL)
	connections := func() uint64 {
		state, err := nats.Varz(nil)
		require.NoError(t, err)
		return state.TotalConnections
	}

	before := connections()
	reload(fmt.Sprintf(login, "other"))
	testkit.Until(t, "it has been refused four times", func() bool { return connections() >= before+4 })
	require.False(t, p.Ready())
	require.Contains(t, create(p).Fault().Message, "NATS")
	reload(fmt.Sprintf(login, "right"))
	awaitService(t, p)
}

func TestServiceReturnsAfterNATSHasRevokedTheSubscriptions(t *testing.T) {
	t.Parallel()
	const login = `authorization { users: [{ user: u, password: right, permissions: { subscribe: %q } }] }`
	nats, reload := startNATS(t, fmt.Sprintf(login, ">"))
	fleet := rig.NewFleet(t)
	fleet.NATSURL = withLogin(nats)
	p := fleet.Start("serve", "--engine", newEngine(t, nil).URL)

	reload(fmt.Sprintf(login, "other"))
	testkit.Until(t, "it says why it is not ready", func() bool {
		return strings.Contains(string(p.Do(http.MethodGet, "/readyz", "").Body), "permissions")
	})
	reload(fmt.Sprintf(login, ">"))
	awaitService(t, p)
}

func TestAnAccountWithStrictLimitsRunsResponsesAndGetsAJobStream(t *testing.T) {
	t.Parallel()
	nats, _ := startNATS(t, `accounts { A {
		users: [{ user: u, password: right }]
		jetstream { max_mem: 0, max_file: 64M, max_bytes_required: true }
	} }`)
	fleet := rig.NewFleet(t)
	fleet.NATSURL = withLogin(nats)
	awaitService(t, fleet.Start("serve", "--engine", newEngine(t, nil).URL))

	b, err := bus.Connect(fleet.NATSURL, fleet.Namespace, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer b.Close()
	_, err = b.EnsureQueue(t.Context(), 0)
	require.NoError(t, err)
}

func TestTheClientsOfAnAPIThatHasLostNATSAreNotTakenForAbsent(t *testing.T) {
	t.Parallel()
	fleet, gate := rig.NewFleet(t), make(chan struct{})
	fleet.Start("projector")
	fleet.Start("worker", "--engine", newEngine(t, gate).URL)
	via := newLink(t, "tcp", parseURL(t, fleet.NATSURL).Host)
	fleet.NATSURL = "nats://" + via.address
	p := fleet.Start("api", "--resume-grace", "2s")
	awaitService(t, p)
	stays := p.Stream(rig.Ask("wait", streamed)).Until(events.TextDelta)
	leaves := p.Stream(rig.Ask("wait", streamed)).Until(events.TextDelta)

	via.silent.Store(true)
	testkit.Until(t, "the API is not ready", func() bool { return !p.Ready() })
	leaves.Close()
	// The one that stays has been unheard of over NATS for at least as long.
	require.Equal(t, events.Cancelled, p.Settled(leaves.ID()).Status)
	close(gate)
	require.Equal(t, events.Completed, stays.End().Status)
	require.Equal(t, http.StatusOK, p.Do(http.MethodGet, "/healthz", "").Status)
}

func TestTheClientsOfAnAPIWhoseNATSIsCutOffFromTheRestAreNotTakenForAbsent(t *testing.T) {
	t.Parallel()
	fleet, gate := rig.NewFleet(t), make(chan struct{})
	fleet.Start("projector")
	fleet.Start("worker", "--engine", newEngine(t, gate).URL)
	island, _ := startNATS(t, "")
	fleet.NATSURL = island.ClientURL()
	p := fleet.Start("api", "--resume-grace", "4s")
	stays := p.Stream(rig.Ask("wait", streamed))
	leaves := p.Stream(rig.Ask("wait", streamed)).Until(events.ResponseCreated)

	leaves.Close()
	require.Equal(t, events.Cancelled, p.Settled(leaves.ID()).Status)
	close(gate)
	require.Equal(t, events.Completed, stays.End().Status)
}
