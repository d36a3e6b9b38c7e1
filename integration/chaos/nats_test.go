package chaos

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/provision/child"
	"respool/internal/testkit"
)

// natsVariable names a configuration file, and makes the test binary a NATS server.
const natsVariable = "CHAOS_NATS_CONFIG"

// serveNATS does not return.
func serveNATS(config string) {
	options, err := server.ProcessConfigFile(config)
	if err != nil {
		log.Fatal(err)
	}
	s, err := server.NewServer(options)
	if err != nil {
		log.Fatal(err)
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	os.Exit(0)
}

// A node is one NATS process of a cluster.
type node struct {
	t            testing.TB
	dir, address string
	running      *child.Process
}

// The nodes do not advertise each other, or clients would go around their proxies.
const nodeConfig = `
server_name: n%d
listen: %q
jetstream { store_dir: %q }
cluster { name: chaos, listen: %q, routes: [%s], no_advertise: true }
`

func startCluster(t testing.TB) []*node {
	nodes := make([]*node, 3)
	// None is bound yet, so one address could be drawn twice.
	var addresses, routes []string
	testkit.Until(t, "every node has two addresses of its own", func() bool {
		address := rig.FreeAddress(t)
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
		return len(addresses) == 2*len(nodes)
	})
	peers := addresses[len(nodes):]
	for _, peer := range peers {
		routes = append(routes, fmt.Sprintf("%q", "nats://"+peer))
	}
	for i := range nodes {
		n := &node{t: t, dir: t.TempDir(), address: addresses[i]}
		config := fmt.Sprintf(nodeConfig, i, n.address, n.path("store"), peers[i], strings.Join(routes, ","))
		require.NoError(t, os.WriteFile(n.path("config"), []byte(config), 0o600))
		n.start()
		t.Cleanup(func() {
			n.kill()
			if output, err := os.ReadFile(n.path("log")); err == nil && t.Failed() {
				t.Logf("NATS node %d:\n%s", i, output[max(0, len(output)-3000):])
			}
		})
		nodes[i] = n
	}
	for _, n := range nodes {
		n.awaitUp()
	}
	return nodes
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *node) start() {
	self, err := os.Executable()
	require.NoError(n.t, err)
	output, err := os.OpenFile(n.path("log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(n.t, err)
	defer output.Close()
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), natsVariable+"="+n.path("config")), output
	n.running, err = child.Start(cmd, syscall.SIGKILL)
	require.NoError(n.t, err)
}

func (n *node) awaitUp() {
	testkit.Until(n.t, "a NATS node takes clients", func() bool {
		conn, err := nats.Connect(n.address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

func (n *node) kill() { _ = n.running.Stop(syscall.SIGKILL, testkit.WaitTimeout) } // the error is the signal

func (n *node) wipe() { require.NoError(n.t, os.RemoveAll(n.path("store"))) }
