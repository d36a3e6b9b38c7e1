package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"respool/events"
	"respool/internal/testkit"
)

// A kind is one way to break a fleet.
type kind struct {
	name string
	// on is the roles of which one process is the target, or else the one other thing that is.
	on []string
	// It lasts between these shares of the lease.
	shortest, longest float64
	inject            func(f *fleet, target *member, random *rand.Rand) (heal func())
}

const (
	onPostgres = "Postgres"
	onNATS     = "NATS"
	onLoad     = "the load"
)

// sickness starts the name of each fault in which an engine passes its probes and fails its calls.
const sickness = "sick engine"

// killUnderCalls names the fault that strikes while every executor waits for calls.
const killUnderCalls = "kill -9 under calls"

var kinds = []kind{
	{killUnderCalls, []string{api}, 0, 1, killAndDropCalls},
	{"kill -9", []string{projector}, 0, 2, kill},
	{"kill -9", []string{worker}, 0, 2, kill},
	{"short SIGSTOP", []string{api}, 0.2, 0.7, freeze},
	{"short SIGSTOP", []string{projector}, 0.2, 0.7, freeze},
	{"short SIGSTOP", []string{worker}, 0.2, 0.7, freeze},
	{"long SIGSTOP", []string{api}, 1.5, 3.5, freeze},
	{"long SIGSTOP", []string{projector}, 1.5, 2.5, freeze},
	{"long SIGSTOP", []string{worker}, 1.5, 2.5, freeze},
	{"restart", []string{onPostgres}, 0, 2, restartPostgres},
	{"kill -9", []string{onPostgres}, 0, 0, crashPostgres},
	{"promotion of a replica", []string{onPostgres}, 0, 0, promoteReplica},
	{"restart", []string{onNATS}, 0, 2, restartNATS},
	{"restart with the store wiped", []string{onNATS}, 0, 2, wipeNATS},
	{"loss of one node", []string{onNATS}, 1, 3, loseNode},
	{"cut from Postgres", []string{api, projector}, 0, 2, cut(func(m *member) []*proxy { return m.toPostgres })},
	{"cut from NATS", []string{api, projector, worker}, 0, 2, cut(func(m *member) []*proxy { return m.toNATS })},
	{"cut from clients", []string{api}, 0, 1, cut(func(m *member) []*proxy { return m.fromClients })},
	{"replies from Postgres lost", []string{api, projector}, 0.3, 2, deafen(func(m *member) []*proxy { return m.toPostgres })},
	{"messages from NATS lost", []string{api, projector, worker}, 0.3, 2, deafen(func(m *member) []*proxy { return m.toNATS })},
	{"replies to clients lost", []string{api}, 0.5, 1, deafen(func(m *member) []*proxy { return m.fromClients })},
	{"silent link to Postgres", []string{api, projector}, 0, 1, mute(func(m *member) []*proxy { return m.toPostgres[:1] })},
	{"silent link to NATS", []string{api, projector, worker}, 0, 1, mute(func(m *member) []*proxy { return m.toNATS })},
	{"engine stall", []string{worker}, 0.3, 1, stallEngine},
	{"engine drop", []string{worker}, 0.3, 2, dropEngine},
	{sickness + ", 500", []string{worker}, 0.5, 2, refuse(withStatus(http.StatusInternalServerError))},
	{sickness + ", 404", []string{worker}, 0.5, 2, refuse(withStatus(http.StatusNotFound))},
	{sickness + ", hang-up", []string{worker}, 0.5, 2, refuse((*testkit.Call).Drop)},
	{"busy engine, 429", []string{worker}, 0.5, 2, refuse(asBusy(http.StatusTooManyRequests))},
	{"busy engine, 503", []string{worker}, 0.5, 2, refuse(asBusy(http.StatusServiceUnavailable))},
	{"requests that crash engines", []string{onLoad}, 0, 0, addCrashers},
	{"backlog of flex work", []string{onLoad}, 0, 0, addBacklog},
}

func kill(_ *fleet, m *member, _ *rand.Rand) func() {
	m.Kill()
	return m.Relaunch
}

// killAndDropCalls also breaks the connections of the executor that lives on. Two faults would each have to wait for calls.
func killAndDropCalls(f *fleet, m *member, _ *rand.Rand) func() {
	m.Kill()
	f.tools.Host.DropAll()
	return m.Relaunch
}

func freeze(_ *fleet, m *member, _ *rand.Rand) func() {
	m.Signal(syscall.SIGSTOP)
	return func() { m.Signal(syscall.SIGCONT) }
}

func restartPostgres(f *fleet, _ *member, _ *rand.Rand) func() {
	f.postgres.stop()
	return f.postgres.start
}

func crashPostgres(f *fleet, _ *member, _ *rand.Rand) func() { return f.postgres.crash() }

func killNodes(nodes ...*node) func() {
	for _, n := range nodes {
		n.kill()
	}
	return func() {
		for _, n := range nodes {
			n.start()
		}
		for _, n := range nodes {
			n.awaitUp()
		}
	}
}

func restartNATS(f *fleet, _ *member, _ *rand.Rand) func() { return killNodes(f.nodes...) }

func wipeNATS(f *fleet, _ *member, _ *rand.Rand) func() {
	heal := killNodes(f.nodes...)
	for _, n := range f.nodes {
		n.wipe()
	}
	return heal
}

func loseNode(f *fleet, _ *member, random *rand.Rand) func() {
	return killNodes(f.nodes[random.IntN(len(f.nodes))])
}

func onLinks(links func(*member) []*proxy, harm func(*proxy)) func(*fleet, *member, *rand.Rand) func() {
	return func(_ *fleet, m *member, _ *rand.Rand) func() {
		for _, p := range links(m) {
			harm(p)
		}
		return func() {
			for _, p := range links(m) {
				p.mend()
			}
		}
	}
}

func cut(links func(*member) []*proxy) func(*fleet, *member, *rand.Rand) func() {
	return onLinks(links, (*proxy).cut)
}

func deafen(links func(*member) []*proxy) func(*fleet, *member, *rand.Rand) func() {
	return onLinks(links, func(p *proxy) { p.deaf.Store(true) })
}

// mute leaves the connections of its time open and silent for good, so the process itself must give them up.
func mute(links func(*member) []*proxy) func(*fleet, *member, *rand.Rand) func() {
	return func(_ *fleet, m *member, _ *rand.Rand) func() {
		silenced := slices.Clone(links(m))
		for _, p := range silenced {
			p.silence()
		}
		return func() {
			for _, p := range silenced {
				p.speak()
			}
		}
	}
}

func stallEngine(_ *fleet, m *member, _ *rand.Rand) func() {
	m.engine.stalling.Store(true)
	return func() { m.engine.stalling.Store(false) }
}

// dropEngine acts as an engine that crashes and loads again.
func dropEngine(_ *fleet, m *member, _ *rand.Rand) func() {
	m.engine.Loading.Store(true)
	m.engine.dropping.Store(true)
	return func() {
		m.engine.dropping.Store(false)
		m.engine.Loading.Store(false)
	}
}

// refuse makes an engine answer every new call in one way. Its running generations go on.
func refuse(reply func(*testkit.Call)) func(*fleet, *member, *rand.Rand) func() {
	return func(_ *fleet, m *member, _ *rand.Rand) func() {
		spell := &refusal{reply: reply}
		m.engine.refusal.Store(spell)
		return func() { spell.ended.Store(true) }
	}
}

func withStatus(status int) func(*testkit.Call) {
	return func(call *testkit.Call) { call.Refuse(status, http.StatusText(status)) }
}

// asBusy sends Retry-After with every third call.
func asBusy(status int) func(*testkit.Call) {
	return func(call *testkit.Call) {
		retryAfter := ""
		if call.Number%3 == 0 {
			retryAfter = "1"
		}
		call.TurnAway(status, retryAfter)
	}
}

func addCrashers(f *fleet, _ *member, random *rand.Rand) func() {
	f.load.add(2, func(r *request) { r.Input, r.Tools = prompt{task: crash, key: random.Uint64()}.String(), nil })
	return func() {}
}

// addBacklog adds more than there are slots, so that the steady load has to pause some of it.
func addBacklog(f *fleet, _ *member, _ *rand.Rand) func() {
	f.load.add((replicas+1)*slotsPerEngine(), func(r *request) { r.Tier = events.TierFlex })
	return func() {}
}

// A fault is a kind with its target and length.
type fault struct {
	kind
	// target is nil for a fault of Postgres, of NATS or of the load.
	target *member
	victim string
	length time.Duration
}

func (f fault) String() string {
	return fmt.Sprintf("%s: %s (%s)", f.victim, f.name, f.length.Round(time.Millisecond))
}

// excludes reports whether two faults may not strike together. While one engine is sick the other worker is
// left alone, so that a capable engine always exists, and no response has an excuse to fail.
func (f fault) excludes(other fault) bool {
	onWorkers := strings.HasPrefix(f.victim, worker) && strings.HasPrefix(other.victim, worker)
	hasSickness := strings.HasPrefix(f.name, sickness) || strings.HasPrefix(other.name, sickness)
	return f.victim == other.victim || onWorkers && hasSickness
}

// schedule deals faults from shuffled decks of all the kinds, in rounds of up
// to four that strike together, each at a different victim.
func schedule(f *fleet, random *rand.Rand, count int) (rounds [][]fault) {
	const largestRound = 4
	// sizes has how many faults each round may take. A deck's first round is firstOpen.
	var deck, sizes []int
	firstOpen := 0
	for range count {
		if len(deck) == 0 {
			deck, firstOpen = random.Perm(len(kinds)), len(rounds)
		}
		k := kinds[deck[0]]
		deck = deck[1:]
		share := k.shortest + random.Float64()*(k.longest-k.shortest)
		next := fault{kind: k, victim: k.on[random.IntN(len(k.on))], length: time.Duration(share * float64(*lease))}
		members := f.role(next.victim)
		if len(members) > 0 {
			next.target = members[random.IntN(len(members))]
			next.victim = next.target.name
		}
		at := firstOpen
		for at < len(rounds) && (len(rounds[at]) == sizes[at] || slices.ContainsFunc(rounds[at], next.excludes)) {
			at++
		}
		if at == len(rounds) {
			rounds, sizes = append(rounds, nil), append(sizes, 1+random.IntN(largestRound))
		}
		rounds[at] = append(rounds[at], next)
	}
	return rounds
}

// strike injects a round's faults, and heals each when its time is up. A killed
// process comes back last, since it needs Postgres and NATS to start.
func (f *fleet) strike(round []fault, random *rand.Rand) {
	slices.SortStableFunc(round, func(a, b fault) int { return int(a.length - b.length) })
	if slices.ContainsFunc(round, func(next fault) bool { return next.name == killUnderCalls }) {
		f.holdCalls()
		defer f.tools.release()
	}
	heals := make([]func(), len(round))
	for i, fault := range round {
		heals[i] = fault.inject(f, fault.target, random)
	}
	began := time.Now()
	for i, fault := range round {
		time.Sleep(fault.length - time.Since(began))
		if fault.target != nil && strings.HasPrefix(fault.name, "kill") {
			defer heals[i]()
		} else {
			heals[i]()
		}
	}
}
