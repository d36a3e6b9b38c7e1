package projector

import (
	"context"
	"time"

	"respool/internal/protocol/writer"
)

// startLane runs a lane on a goroutine of its own, which hands it back to the loop when it has finished.
func (p *Projector) startLane(ctx context.Context, lane *writer.Lane) {
	p.lanesRunning++
	go func() {
		effects := lane.Begin(time.Now())
		for effects.Query != nil {
			p.perform(ctx, effects)
			result := p.runQuery(ctx, effects.Query)
			effects = lane.Complete(time.Now(), result)
		}
		p.perform(ctx, effects)
		p.endedLanes <- lane
	}()
}

func (p *Projector) endLane(lane *writer.Lane) {
	p.lanesRunning--
	p.writer.EndLane(lane)
}

// awaitLanes returns when no lane is running.
func (p *Projector) awaitLanes() {
	for p.lanesRunning > 0 {
		p.endLane(<-p.endedLanes)
	}
}
