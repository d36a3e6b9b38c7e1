package sim

import (
	"errors"
	"math"
	"slices"
	"time"

	"respool/events"
	"respool/internal/protocol/uplink"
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
	stage stage
	// toSay is what the engine has yet to send.
	toSay []events.Delta
}

func (r *run) episode() *episode { return r.link.worker.e }

func (r *run) send(delta events.Delta) {
	r.state.Append(uplink.AppendPieces(nil, delta))
	r.link.sendFrame()
}

func (r *run) claim() {
	r.send(events.Delta{Kind: events.KindStart, Start: &events.Start{
		Attempt: r.job.Attempt, Run: r.id, Worker: r.link.worker.name, ShowsPresence: r.link.worker.showsPresence,
		Model: events.Model{Name: modelName, Engine: "scripted"},
	}})
}

func (r *run) granted() {
	r.episode().queue.done(r.link.worker.process, r.job)
	if r.stage == claiming {
		r.stage = generating
	}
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
		r.close(events.CloseReleased)
		return
	}
	e.afterIn(w.process, e.around(2*e.settings.NetworkDelay), func() { r.generate(prompt) })
}

// generate starts the engine, from where the prompt says that the last attempt stopped.
func (r *run) generate(encodedPrompt []byte) {
	e := r.episode()
	prompt := must(events.DecodePrompt(encodedPrompt))
	if prompt.Resume != nil {
		e.report.Activity["attempts that continued earlier text"]++
	}
	response := e.ledger.responses[r.job.ResponseID]
	toSay, ok := response.script.after(prompt.Resume)
	if !ok {
		e.fail(errWrongText, "%s is to go on from text that its engine never said: %.300s",
			r.job.ResponseID, events.JSON(prompt.Resume))
		return
	}
	r.toSay = append(toSay, events.Delta{Kind: events.KindClose, Text: events.CloseDone})
	if e.faulty && e.chance(e.settings.EngineFaults) {
		e.noteFault("an engine's stream breaks", r.job.ResponseID)
		response.disturbed = true
		r.toSay = append(toSay[:e.IntN(len(toSay))], events.Delta{Kind: events.KindClose, Text: events.CloseBroken})
	}
	e.afterIn(r.link.worker.process, response.prefill, r.awaitToken)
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
		if delta.Kind == events.KindClose {
			r.close(delta.Text)
			return
		}
		r.state.Append(uplink.AppendPieces(nil, delta))
	}
	r.link.sendFrame()
	r.awaitToken()
}

func (r *run) close(how string) {
	if r.stage == closed {
		return
	}
	r.stage = closed
	r.send(events.Delta{Kind: events.KindClose, Text: how})
	r.link.worker.busy--
	r.episode().queue.deliver()
}
