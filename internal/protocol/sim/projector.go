package sim

import (
	"slices"
	"time"

	"respool/events"
	"respool/internal/protocol/dispatcher"
	"respool/internal/protocol/writer"
	"respool/projector/fold"
)

// The newest fold version of a simulated projector. Most responses have the current one, and some the one before.
const (
	currentRelease = fold.Newest
	tooOldRelease  = fold.Newest - 1
)

// A projector is a real writer in a simulated shell, which does what package projector does.
type projector struct {
	*process
	e          *episode
	writer     *writer.Writer
	newestFold int
	partitions []int
	// querying is set while a query is outstanding.
	querying bool
	// wakingAt is when the earliest timer for the writer's next work fires, or zero if none is set.
	wakingAt time.Time
	// stopping is set once it is told to stop, and resigned once it has begun to give up its partitions.
	stopping, resigned bool
	// lanes counts those that are running.
	lanes int
	// dispatch is nil in a projector of the first release.
	dispatch *dispatch
}

func startProjector(e *episode, newestFold int) *projector {
	p := &projector{process: e.newProcess("projector"), e: e, newestFold: newestFold}
	p.writer = writer.New(writer.Config{
		Name: p.name, Lease: e.settings.Lease, WorkerTimeout: e.settings.WorkerTimeout, QueueTimeout: e.settings.QueueTimeout,
		LoadBytes: e.settings.LoadBytes, LargeBytes: e.settings.LargeBytes, MemoryBytes: e.settings.MemoryBytes, NewestFold: newestFold,
		WebhookFor: func(string) *string { return nil },
	})
	e.afterIn(p.process, 0, p.tick)
	e.every(p.process, p.writer.TickInterval(), p.tick)
	e.every(p.process, time.Second, p.seal)
	if newestFold == currentRelease {
		p.dispatch = startDispatch(e, p.process)
	}
	return p
}

func (p *projector) listensTo(partition int) bool {
	return !p.dead && slices.Contains(p.partitions, partition)
}

func (p *projector) hasResponses() bool { return p.writer.Running() > 0 }

func (p *projector) tick() {
	p.writer.Tick()
	p.work()
}

func (p *projector) receive(message writer.Message) {
	p.writer.Receive(message)
	p.work()
}

// stop makes the projector give up its partitions and exit.
func (p *projector) stop() {
	p.stopping = true
	p.e.afterIn(p.process, 0, p.work)
}

// work lets the writer go on until it waits for a query, a timer or a message.
func (p *projector) work() {
	for !p.querying && !p.dead {
		dueAt, hasWork := p.writer.NextAt()
		switch {
		case p.resigned:
			p.dead = true
		case p.stopping && p.lanes > 0:
			return
		case p.stopping:
			p.resigned = true
			p.carryOut(p.writer.Resign())
		case !hasWork:
			return
		case dueAt.After(p.e.now()):
			p.wakeAt(dueAt)
			return
		default:
			p.carryOut(p.writer.Next(p.e.now()))
		}
	}
}

func (p *projector) wakeAt(at time.Time) {
	if !p.wakingAt.IsZero() && !at.Before(p.wakingAt) {
		return
	}
	p.wakingAt = at
	p.e.afterIn(p.process, at.Sub(p.e.now()), func() {
		if p.wakingAt.Equal(at) {
			p.wakingAt = time.Time{}
		}
		p.work()
	})
}

func (p *projector) carryOut(effects writer.Effects) {
	p.perform(effects)
	for _, lane := range effects.Lanes {
		p.lanes++
		p.e.report.Activity["lanes"]++
		p.e.afterIn(p.process, p.e.around(p.e.settings.StoreDelay), func() { p.runLane(lane, lane.Begin(p.e.now())) })
	}
	if effects.Query != nil {
		p.querying = true
		p.startQuery(effects.Query, p.complete)
	}
}

// runLane carries out a lane's effects, and goes on until the lane has ended.
func (p *projector) runLane(lane *writer.Lane, effects writer.Effects) {
	p.perform(effects)
	if effects.Query != nil {
		p.startQuery(effects.Query, func(result writer.Result) { p.runLane(lane, lane.Complete(p.e.now(), result)) })
		return
	}
	p.lanes--
	p.writer.EndLane(lane)
	p.work()
}

func (p *projector) perform(effects writer.Effects) {
	e := p.e
	if effects.LeasesChanged {
		p.partitions = p.writer.Held()
		e.record("%s holds %v", p.name, p.partitions)
	}
	for i := range effects.Committed {
		e.ledger.notePublished(&effects.Committed[i])
	}
	for _, reply := range effects.Replies {
		e.ledger.noteReply(p, reply.Acks)
		p.answer(reply)
	}
	for _, retry := range effects.Retries {
		e.report.Activity["further attempts"]++
		e.sendToDispatcher(p.process, dispatcher.Message{Recheck: []string{retry.ID}})
	}
	for _, salvage := range effects.Salvaged {
		e.record("%s salvages %s: %v", p.name, salvage.ID, salvage.Cause)
	}
	for _, warning := range effects.Warnings {
		e.report.Activity["warnings: "+warning.What]++
		e.record("%s %s: %v", p.name, warning.What, warning.Err)
	}
}

func (p *projector) complete(result writer.Result) {
	p.querying = false
	p.carryOut(p.writer.Complete(p.e.now(), result))
	p.work()
}

func (p *projector) answer(reply writer.Reply) {
	to := p.e.ledger.frames[reply.To]
	encoded := events.EncodeAcks(reply.Acks)
	p.e.send(p.process, to.link.host.process, func() { to.link.receive(to.number, encoded) })
}

// seal stands for the janitor.
func (p *projector) seal() {
	if e := p.e; e.reachesStore(p.process) {
		e.report.Activity["logs sealed after their end"] += must(e.store.Seal(background, p.partitions, 64))
	}
}

// must is for what only a fault of the simulator or of an encoding can fail. The episode reports the panic.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
