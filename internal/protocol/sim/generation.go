package sim

import (
	"errors"
	"math"
	"slices"
	"time"

	"respool/events"
	"respool/internal/protocol/slots"
	"respool/internal/protocol/uplink"
	"respool/internal/schedule"
	"respool/store"
)

// A generation is a worker's run, with the scripted engine that generates it.
type generation struct {
	*run
	worker *worker
	// engineWasProven is as the worker saw it when the run was assigned.
	engineWasProven bool
	// toSay is what the engine has yet to send.
	toSay []events.Delta
	// outputTokens counts what it has sent, and inCall says that the output so far has a call that the engine parsed.
	outputTokens int
	inCall       bool
	summarises   bool
}

// Tokens implements slots.Meter.
func (g *generation) Tokens() (output int, prompt *int) { return g.outputTokens, nil }

func (g *generation) begin(grant uplink.Update) {
	if grant.Kind == uplink.GrantedWithoutPrompt {
		g.fetchPrompt()
		return
	}
	g.generate(must(events.DecodePrompt(grant.Prompt)), g.response.currentScript())
}

// fetchPrompt asks until a projector of the partition can answer.
func (g *generation) fetchPrompt() {
	e, w := g.e, g.worker
	canAnswer := func(p *projector) bool {
		return p.listensTo(g.job.Partition) && e.awake(p.process) && e.connected(w.process, p.process) && e.reachesStore(p.process)
	}
	if g.closed {
		return
	}
	if !slices.ContainsFunc(e.projectors, canAnswer) {
		e.afterIn(w.process, 100*time.Millisecond, g.fetchPrompt)
		return
	}
	e.report.Activity["prompts fetched"]++
	encoded, err := e.store.PromptPiece(background, events.PromptRequest{ResponseID: g.job.ResponseID, Limit: math.MaxInt})
	if errors.Is(err, store.ErrNotFound) {
		g.abort()
		return
	}
	prompt, script := must(events.DecodePrompt(encoded)), g.response.currentScript()
	// A run that has lost its attempt may read a later step's prompt, and nothing that it says is stored.
	if g.response.loop != nil && g.response.owner == e.ledger.runs[g.id] {
		e.checkPrompt(g.response, prompt)
	}
	e.afterIn(w.process, e.around(2*e.settings.NetworkDelay), func() { g.generate(prompt, script) })
}

// generate starts the engine, from where the prompt says that the last attempt stopped.
func (g *generation) generate(prompt *events.Prompt, script *script) {
	e, w := g.e, g.worker
	if g.closed {
		return
	}
	if !w.slots.Begin(e.now(), g.slot) {
		g.close(releasedFor(events.ReleasedBusy), schedule.Outcome{Kind: schedule.TurnedAway})
		return
	}
	g.state.GatherFor(prompt)
	g.summarises = prompt.Summarises
	if g.turnsAway(prompt.Resume) {
		return
	}
	w.engine.serving = append(w.engine.serving, g)
	response := g.response
	if response.crashesEngines {
		e.afterIn(w.process, e.around(e.settings.TokenGap), func() { g.crashEngine(response) })
		return
	}
	if prompt.Resume != nil {
		e.report.Activity["attempts that continued earlier text"]++
	}
	toSay, ok := script.after(prompt.Resume)
	if !ok {
		e.fail(errWrongText, "%s is to go on from text that its engine never said: %.300s",
			g.job.ResponseID, events.JSON(prompt.Resume))
		return
	}
	g.toSay = append(toSay, events.Delta{Kind: events.KindClose, Text: events.CloseDone})
	if e.faulty && e.chance(e.settings.EngineFaults) && !g.mayBeOnLastTry() {
		e.noteFault("an engine's stream breaks", g.job.ResponseID)
		response.troubled = true
		g.toSay = append(toSay[:e.IntN(len(toSay))], events.Delta{Kind: events.KindClose, Text: events.CloseBroken})
	}
	e.afterIn(w.process, response.prefill, g.awaitToken)
}

func (g *generation) crashEngine(response *response) {
	e := g.e
	if g.closed {
		return
	}
	response.crashes++
	downFor := probeEvery + e.upTo(2*time.Second)
	e.noteFault("a request crashes its engine", response.id)
	g.worker.crashEngine(downFor)
}

func (g *generation) awaitToken() {
	e := g.e
	e.afterIn(g.worker.process, e.around(e.settings.TokenGap), g.readEngine)
}

// readEngine takes up to three deltas, as one read of a socket may.
func (g *generation) readEngine() {
	for range 1 + g.e.IntN(3) {
		if g.closed {
			return
		}
		delta := g.toSay[0]
		g.toSay = g.toSay[1:]
		switch {
		case delta.Text == events.CloseDone && delta.Kind == events.KindClose:
			g.close(delta, schedule.Outcome{Kind: schedule.Finished})
			return
		case delta.Kind == events.KindClose:
			g.fail(delta.Text, schedule.Failed)
			return
		case delta.Kind.IsModelOutput():
			g.noteOutput(delta)
		}
		g.state.Append(delta.Kind, uplink.AppendPieces(nil, delta))
	}
	g.link.sendFrame()
	g.awaitToken()
}

func (g *generation) noteOutput(delta events.Delta) {
	g.outputTokens++
	g.inCall = g.inCall || delta.Kind == events.KindCall
	if g.outputTokens == 1 {
		g.worker.slots.FirstOutput(g.slot)
		g.worker.report()
	}
}

// pause stands for gpu's judgement of whether a run can go on exactly.
func (g *generation) pause() {
	e := g.e
	response := g.response
	if g.inCall || g.summarises && g.outputTokens > 0 || response.foldVersion != currentRelease {
		e.report.Activity["pauses that were refused"]++
		g.worker.slots.RefusePause(schedule.KeyOf(&g.job))
		return
	}
	e.report.Activity["runs that were paused"]++
	response.pauses++
	g.close(releasedFor(events.ReleasedPaused), schedule.Outcome{})
}

func releasedFor(reason string) events.Delta {
	return events.Delta{Kind: events.KindClose, Text: events.CloseReleased, Reason: reason}
}

func (g *generation) abort() { g.close(releasedFor(""), schedule.Outcome{}) }

func (g *generation) fail(how string, kind schedule.OutcomeKind) {
	g.close(events.Delta{Kind: events.KindClose, Text: how}, schedule.Outcome{Kind: kind})
}

func (g *generation) close(last events.Delta, outcome schedule.Outcome) {
	if g.closed {
		return
	}
	g.closed = true
	w := g.worker
	w.engine.serving = slices.DeleteFunc(w.engine.serving, func(other *generation) bool { return other == g })
	if outcome.Kind != schedule.Finished && outcome.Kind != schedule.Inconclusive {
		g.response.troubled = true
	}
	blame := w.slots.End(w.e.now(), g.slot, outcome)
	engineIsUp := outcome.Kind != schedule.Failed || w.probe()
	if blame == slots.TheEngine || blame == slots.TheEngineIfUp && engineIsUp {
		w.e.report.Activity["failures that were put down to the engine"]++
		last = releasedFor(events.ReleasedEngineFault)
	}
	g.send(last)
	w.report()
}
