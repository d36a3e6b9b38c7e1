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

// A stage is how far a run has come at its worker.
type stage int

const (
	claiming stage = iota
	generating
	// closed: its close is queued, and its slot is free.
	closed
)

// A run is one execution of an attempt, with the scripted engine that generates it.
type run struct {
	id    uint64
	job   events.Job
	link  *link
	state *uplink.Run
	slot  *slots.Run
	stage stage
	// engineWasProven is as the worker saw it when the run was assigned.
	engineWasProven bool
	// toSay is what the engine has yet to send.
	toSay []events.Delta
	// outputTokens counts what it has sent, and inCall says that the output so far has a call that the engine parsed.
	outputTokens int
	inCall       bool
}

func (r *run) episode() *episode { return r.link.worker.e }

// Tokens implements slots.Meter.
func (r *run) Tokens() (output int, prompt *int) { return r.outputTokens, nil }

func (r *run) send(delta events.Delta) {
	r.state.Append(delta.Kind, uplink.AppendPieces(nil, delta))
	r.link.sendFrame()
}

func (r *run) claim() {
	r.send(events.Delta{Kind: events.KindStart, Start: &events.Start{
		Attempt: r.job.Attempt, Run: r.id, Worker: r.link.worker.name, ShowsPresence: r.link.worker.showsPresence,
		EngineID: r.slot.EngineID, Model: r.slot.Model,
	}})
}

// fetchPrompt asks until a projector of the partition can answer.
func (r *run) fetchPrompt() {
	e, w := r.episode(), r.link.worker
	canAnswer := func(p *projector) bool {
		return p.listensTo(r.job.Partition) && e.awake(p.process) && e.connected(w.process, p.process) && e.reachesStore(p.process)
	}
	if r.stage == closed {
		return
	}
	if !slices.ContainsFunc(e.projectors, canAnswer) {
		e.afterIn(w.process, 100*time.Millisecond, r.fetchPrompt)
		return
	}
	e.report.Activity["prompts fetched"]++
	prompt, err := e.store.PromptPiece(background, events.PromptRequest{ResponseID: r.job.ResponseID, Limit: math.MaxInt})
	if errors.Is(err, store.ErrNotFound) {
		r.release()
		return
	}
	e.afterIn(w.process, e.around(2*e.settings.NetworkDelay), func() { r.generate(prompt) })
}

// generate starts the engine, from where the prompt says that the last attempt stopped.
func (r *run) generate(encodedPrompt []byte) {
	e, w := r.episode(), r.link.worker
	if r.stage == closed {
		return
	}
	r.stage = generating
	if !w.slots.Begin(e.now(), r.slot) {
		r.close(releasedFor(events.ReleasedBusy), schedule.Outcome{Kind: schedule.TurnedAway})
		return
	}
	prompt := must(events.DecodePrompt(encodedPrompt))
	r.state.GatherFor(prompt)
	if r.turnsAway(prompt.Resume) {
		return
	}
	w.engine.serving = append(w.engine.serving, r)
	response := e.ledger.responses[r.job.ResponseID]
	if response.crashesEngines {
		e.afterIn(w.process, e.around(e.settings.TokenGap), func() { r.crashEngine(response) })
		return
	}
	if prompt.Resume != nil {
		e.report.Activity["attempts that continued earlier text"]++
	}
	toSay, ok := response.script.after(prompt.Resume)
	if !ok {
		e.fail(errWrongText, "%s is to go on from text that its engine never said: %.300s",
			r.job.ResponseID, events.JSON(prompt.Resume))
		return
	}
	r.toSay = append(toSay, events.Delta{Kind: events.KindClose, Text: events.CloseDone})
	if e.faulty && e.chance(e.settings.EngineFaults) && !r.mayBeOnLastTry() {
		e.noteFault("an engine's stream breaks", r.job.ResponseID)
		response.troubled = true
		r.toSay = append(toSay[:e.IntN(len(toSay))], events.Delta{Kind: events.KindClose, Text: events.CloseBroken})
	}
	e.afterIn(w.process, response.prefill, r.awaitToken)
}

func (r *run) crashEngine(response *response) {
	e := r.episode()
	if r.stage == closed {
		return
	}
	response.crashes++
	downFor := probeEvery + e.upTo(2*time.Second)
	e.noteFault("a request crashes its engine", response.id)
	r.link.worker.crashEngine(downFor)
}

func (r *run) awaitToken() {
	e := r.episode()
	e.afterIn(r.link.worker.process, e.around(e.settings.TokenGap), r.readEngine)
}

// readEngine takes up to three deltas, as one read of a socket may.
func (r *run) readEngine() {
	for range 1 + r.episode().IntN(3) {
		if r.stage == closed {
			return
		}
		delta := r.toSay[0]
		r.toSay = r.toSay[1:]
		switch {
		case delta.Text == events.CloseDone && delta.Kind == events.KindClose:
			r.close(delta, schedule.Outcome{Kind: schedule.Finished})
			return
		case delta.Kind == events.KindClose:
			r.fail(delta.Text, schedule.Failed)
			return
		case delta.Kind.IsModelOutput():
			r.noteOutput(delta)
		}
		r.state.Append(delta.Kind, uplink.AppendPieces(nil, delta))
	}
	r.link.sendFrame()
	r.awaitToken()
}

func (r *run) noteOutput(delta events.Delta) {
	r.outputTokens++
	r.inCall = r.inCall || delta.Kind == events.KindCall
	if r.outputTokens == 1 {
		r.link.worker.slots.FirstOutput(r.slot)
		r.link.worker.report()
	}
}

// pause stands for gpu's judgement of whether a run can go on exactly.
func (r *run) pause() {
	e := r.episode()
	response := e.ledger.responses[r.job.ResponseID]
	if r.inCall || response.foldVersion != currentRelease {
		e.report.Activity["pauses that were refused"]++
		r.link.worker.slots.RefusePause(schedule.KeyOf(&r.job))
		return
	}
	e.report.Activity["runs that were paused"]++
	response.pauses++
	r.close(releasedFor(events.ReleasedPaused), schedule.Outcome{})
}

func releasedFor(reason string) events.Delta {
	return events.Delta{Kind: events.KindClose, Text: events.CloseReleased, Reason: reason}
}

func (r *run) release() { r.close(releasedFor(""), schedule.Outcome{}) }

func (r *run) fail(how string, kind schedule.OutcomeKind) {
	r.close(events.Delta{Kind: events.KindClose, Text: how}, schedule.Outcome{Kind: kind})
}

func (r *run) close(last events.Delta, outcome schedule.Outcome) {
	if r.stage == closed {
		return
	}
	r.stage = closed
	w := r.link.worker
	w.engine.serving = slices.DeleteFunc(w.engine.serving, func(other *run) bool { return other == r })
	if outcome.Kind != schedule.Finished && outcome.Kind != schedule.Inconclusive {
		w.e.ledger.responses[r.job.ResponseID].troubled = true
	}
	blame := w.slots.End(w.e.now(), r.slot, outcome)
	engineIsUp := outcome.Kind != schedule.Failed || w.probe()
	if blame == slots.TheEngine || blame == slots.TheEngineIfUp && engineIsUp {
		w.e.report.Activity["failures that were put down to the engine"]++
		last = releasedFor(events.ReleasedEngineFault)
	}
	r.send(last)
	w.report()
}
