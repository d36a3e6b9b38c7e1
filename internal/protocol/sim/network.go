package sim

import (
	"fmt"
	"time"
)

// A process is what the clock and the network know of a projector, a worker, an executor or the API.
// Each of its faults lasts until the time given.
type process struct {
	name string
	dead bool
	// A frozen process does nothing, and then goes on where it was.
	frozenUntil time.Duration
	// A process that is cut off reaches no NATS server.
	cutOffUntil time.Duration
	// reconnects counts the times that it has been cut off.
	reconnects uint64
	// showsPresence says that a worker subscribes to its presence subject, as one of the first release does not.
	showsPresence bool
	// A process that is split off reaches a NATS server, and through it only the others that are split off.
	splitOffUntil time.Duration
	// A process without a store reaches no Postgres.
	withoutStoreUntil time.Duration
}

func (e *episode) newProcess(role string) *process {
	e.started++
	return &process{name: fmt.Sprintf("%s-%d", role, e.started), showsPresence: e.chance(800)}
}

// cutOff breaks a process's connection to NATS.
func (e *episode) cutOff(p *process, lasts time.Duration) {
	p.cutOffUntil = e.elapsed + lasts
	p.reconnects++
}

func (e *episode) onBus(p *process) bool { return !p.dead && p.cutOffUntil <= e.elapsed }

func (e *episode) awake(p *process) bool { return !p.dead && p.frozenUntil <= e.elapsed }

func (e *episode) connected(a, b *process) bool {
	sameSide := (a.splitOffUntil > e.elapsed) == (b.splitOffUntil > e.elapsed)
	return e.onBus(a) && e.onBus(b) && sameSide
}

func (e *episode) reachesStore(p *process) bool {
	return e.storeDownUntil <= e.elapsed && p.withoutStoreUntil <= e.elapsed
}

// send carries a message over NATS. Each message has a delay of its own, so messages overtake each other even without a fault.
func (e *episode) send(from, to *process, deliver func()) {
	if !e.connected(from, to) {
		return
	}
	delay := e.around(e.settings.NetworkDelay)
	if !e.faulty || !e.chance(e.settings.MessageFaults) {
		e.afterIn(to, delay, deliver)
		return
	}
	late := e.upTo(pick(e.dice, 20*time.Millisecond, time.Second, longestFault))
	switch e.IntN(3) {
	case 0:
		e.noteMessageFault("dropped", 0)
	case 1:
		e.noteMessageFault("repeated", late)
		e.afterIn(to, delay, deliver)
		e.afterIn(to, late, deliver)
	default:
		e.noteMessageFault("delayed behind later ones", late)
		e.afterIn(to, late, deliver)
	}
}

// sendToPartition sends to every projector that listens to the partition. For a while after a takeover there can be two.
func (e *episode) sendToPartition(from *process, partition int, deliver func(*projector)) {
	for _, p := range e.projectors {
		if p.listensTo(partition) {
			e.send(from, p.process, func() { deliver(p) })
		}
	}
}
