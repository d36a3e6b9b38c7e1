package chaos

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

const (
	api       = "api"
	projector = "projector"
	worker    = "worker"
	// replicas is how many processes each role has.
	replicas = 2
)

// A member is one respool process, with the proxies that are its only links.
type member struct {
	*rig.Process
	name string
	// The first of toPostgres leads to the primary.
	toPostgres, toNATS, fromClients []*proxy
	// engine is a worker's.
	engine *engine
}

// A fleet is every part of a deployment.
type fleet struct {
	// asked is shared by the engines.
	asked    sync.Map
	t        testing.TB
	postgres *postgres
	nodes    []*node
	tools    *toolServer
	members  []*member
	// load is the one to which faults add clients.
	load *load
}

// startFleet starts every process. flags has the further flags of each role.
func startFleet(t testing.TB, flags map[string][]string) *fleet {
	f := &fleet{t: t, nodes: startCluster(t), postgres: startPostgres(t), tools: startToolServer(t)}
	for _, role := range []string{projector, worker, api} {
		for i := range replicas {
			f.members = append(f.members, f.launch(role, i, flags[role]))
			if len(f.members) == 1 {
				f.awaitReady() // the first process migrates, and others that started now would poll for the migration lock
			}
		}
	}
	f.awaitReady()
	f.awaitSpread(replicas)
	return f
}

func (f *fleet) launch(role string, index int, flags []string) *member {
	m := &member{name: fmt.Sprint(role, " ", index)}
	var servers []string
	for i, n := range f.nodes {
		m.toNATS = append(m.toNATS, newProxy(f.t, "tcp", n.address))
		servers = append(servers, "nats://"+m.toNATS[i].address)
	}
	args := append([]string{role, "--nats-url", strings.Join(servers, ",")}, flags...)
	if role != worker {
		via, url := f.postgres.proxied()
		m.toPostgres, args = via, append(args, "--database-url", url)
	}
	switch role {
	case api:
		// With a server to allow, each API has an executor, which so suffers all that the API does.
		args = append(args, "--heartbeat", heartbeat.String(), "--mcp-allow", f.tools.URL)
	case projector:
		args = append(args, "--nats-replicas", "3")
	case worker:
		m.engine = newEngine(f.t, &f.asked)
		args = append(args, "--engine", m.engine.URL)
	}
	m.Process = rig.Launch(f.t, nil, args...)
	if role == api {
		m.fromClients = []*proxy{newProxy(f.t, "tcp", strings.TrimPrefix(m.URL, "http://"))}
	}
	return m
}

func (f *fleet) role(role string) []*member {
	return slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return !strings.HasPrefix(m.name, role) })
}

// apis returns the addresses that clients use.
func (f *fleet) apis() (addresses []string) {
	for _, m := range f.role(api) {
		addresses = append(addresses, m.fromClients[0].address)
	}
	return addresses
}

// awaitReady fails the test if a process has exited by itself.
func (f *fleet) awaitReady() {
	for _, m := range f.members {
		m.AwaitReady()
	}
}

// awaitWork returns once every engine has begun a generation, so that the next
// fault has something to break.
func (f *fleet) awaitWork() {
	var before []int64
	workers := f.role(worker)
	for _, m := range workers {
		before = append(before, m.engine.begun.Load())
	}
	for i, m := range workers {
		testkit.Until(f.t, m.name+" has taken a job", func() bool {
			require.False(f.t, m.Exited(), "%s exited", m.name)
			require.False(f.t, f.t.Failed(), "a client has failed, which ends the load")
			return m.engine.begun.Load() > before[i]
		})
	}
}

// awaitSpread returns once this many projectors share all partitions evenly.
func (f *fleet) awaitSpread(projectors int) {
	testkit.Until(f.t, fmt.Sprint("the partitions are spread over ", projectors, " projectors"), func() bool {
		return testkit.Query[bool](f.t, f.postgres.url, `
			SELECT coalesce(count(*) = $1 AND max(held) - min(held) <= 1 AND sum(held) = (SELECT count(*) FROM partitions), false)
			FROM (SELECT count(*) AS held FROM partitions WHERE expires_at > now() GROUP BY owner) shares`, projectors)
	})
}

// count sums a counter over the engines.
func (f *fleet) count(read func(*engine) int64) (sum int64) {
	for _, m := range f.role(worker) {
		sum += read(m.engine)
	}
	return sum
}
