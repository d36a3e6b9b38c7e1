package projector

import (
	"context"
	"time"

	"respool/internal/protocol/writer"
	"respool/internal/wait"
)

const (
	// queryTimeout bounds every call to Postgres, so that a dead connection costs one batch and not the process.
	queryTimeout = 15 * time.Second
	// releaseTimeout is shorter, because the process may be waiting to exit, and the leases run out anyway.
	releaseTimeout = 2 * time.Second
)

// loop feeds the writer until ctx ends.
func (p *Projector) loop(ctx context.Context) {
	interval := p.writer.TickInterval()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	alignTicker := time.AfterFunc(wait.UntilNextTick(interval), func() { ticker.Reset(interval) })
	defer alignTicker.Stop()
	due := time.NewTimer(0)
	defer due.Stop()

	for ctx.Err() == nil {
		dueAt, hasWork := p.writer.NextAt()
		untilDue := time.Until(dueAt)
		if !hasWork || untilDue > 0 && p.writer.InboxEmpty() {
			due.Stop()
			if hasWork {
				due.Reset(untilDue)
			}
			select {
			case <-ctx.Done():
			case message := <-p.arrivals:
				p.receive(message)
			case lane := <-p.endedLanes:
				p.endLane(lane)
			case <-ticker.C:
				p.tick()
			case <-due.C:
			}
			continue
		}
		// The wait is a few milliseconds at most. Sleeping through it is cheaper than waking for each message.
		time.Sleep(untilDue)
		p.passArrivals()
		p.carryOut(ctx, p.writer.Next(time.Now()))
		select {
		case <-ticker.C:
			p.tick()
		default:
		}
	}
}

func (p *Projector) tick() {
	p.janitor.SetRunning(p.writer.Running())
	p.writer.Tick()
}

// passArrivals passes the writer the messages that have come in so far, and the lanes that have ended.
func (p *Projector) passArrivals() {
	for range len(p.arrivals) {
		p.receive(<-p.arrivals)
	}
	for range len(p.endedLanes) {
		p.endLane(<-p.endedLanes)
	}
}

func (p *Projector) receive(a arrival) {
	p.arrivedBytes.Add(-int64(a.bytes))
	p.writer.Receive(a.message)
}

// carryOut performs effects, and runs the writer's queries until it has no more.
func (p *Projector) carryOut(ctx context.Context, effects writer.Effects) {
	for {
		p.perform(ctx, effects)
		for _, lane := range effects.Lanes {
			p.startLane(ctx, lane)
		}
		if effects.Query == nil {
			return
		}
		result := p.runQuery(ctx, effects.Query)
		// A sweep must know whether messages piled up meanwhile.
		p.passArrivals()
		effects = p.writer.Complete(time.Now(), result)
	}
}

func (p *Projector) runQuery(ctx context.Context, query writer.Query) writer.Result {
	timeout := queryTimeout
	if _, isRelease := query.(writer.ReleaseLeases); isRelease {
		timeout = releaseTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	began := time.Now()
	result := query.Run(ctx, writer.Backend{Store: p.Store, Bus: p.Bus})
	p.keepAlive.noteQuery(query, began, result)
	if _, isCommit := query.(writer.Commit); isCommit && result.Err == nil {
		p.metrics.commits.Observe(time.Since(began).Seconds())
	}
	return result
}
