package sim

import (
	"fmt"
	"slices"
	"time"

	"respool/events"
	"respool/internal/protocol/dispatcher"
	"respool/internal/protocol/slots"
	"respool/internal/protocol/uplink"
	"respool/internal/protocol/writer"
	"respool/internal/schedule"
	"respool/store"
)

// probeEvery is how often a worker asks whether its engine is up.
const probeEvery = 250 * time.Millisecond

// A worker has real uplinks and real slots in a simulated shell, which does what package worker does.
type worker struct {
	*process
	e      *episode
	links  [store.Partitions]*link
	slots  *slots.State
	engine engine
	// runs are those that no projector has stopped yet, oldest first.
	runs []*run
	// wakeAt is when the earliest timer for a report is set.
	wakeAt time.Time
}

func startWorker(e *episode, place int) *worker {
	w := &worker{process: e.newProcess("worker"), e: e, engine: engine{kind: e.settings.kindAt(place)}}
	w.slots = slots.New(w.name, 1, 0)
	e.afterIn(w.process, 0, func() { w.probe() })
	e.every(w.process, probeEvery, func() { w.probe() })
	return w
}

func (w *worker) hasRuns() bool { return len(w.runs) > 0 }

func (w *worker) probe() (passed bool) {
	passed = w.e.elapsed >= w.engine.downUntil
	if passed {
		w.slots.Probed(0, []schedule.Model{w.engine.model()}, w.e.settings.Slots)
	} else {
		w.slots.ProbeFailed(0, "down")
	}
	w.report()
	return passed
}

// report sends a report if one is due.
func (w *worker) report() {
	e := w.e
	if report := w.slots.NextReport(e.now()); report != nil {
		if health := report.Engines[0].Health; health != schedule.Up {
			e.report.Activity["reports of an engine that is "+string(health)]++
		}
		e.sendToDispatcher(w.process, dispatcher.Message{Report: report})
	}
	at := w.slots.WakeAt(e.now())
	if w.wakeAt.After(e.now()) && !at.Before(w.wakeAt) {
		return
	}
	w.wakeAt = at
	e.afterIn(w.process, at.Sub(e.now()), w.report)
}

func (w *worker) obey(orders schedule.Orders) {
	for _, assignment := range orders.Assign {
		w.take(assignment)
	}
	for _, key := range orders.Pause {
		if i := slices.IndexFunc(w.runs, func(r *run) bool { return r.stage != closed && schedule.KeyOf(&r.job) == key }); i >= 0 {
			w.runs[i].pause()
		}
	}
	w.report()
}

// take starts a run, if the job gets a slot.
func (w *worker) take(assignment schedule.Assignment) {
	job := assignment.Job
	r := &run{id: w.e.Uint64(), job: job, engineWasProven: w.slots.Status(w.e.now(), 0).Proven}
	r.slot = w.slots.Assign(w.e.now(), assignment, r)
	if r.slot == nil {
		w.e.report.Activity["assignments that were declined or repeated"]++
		return
	}
	if w.links[job.Partition] == nil {
		w.links[job.Partition] = openLink(w, job.Partition)
	}
	r.link = w.links[job.Partition]
	r.state = r.link.state.Open(job, r.id)
	w.runs = append(w.runs, r)
	w.e.ledger.noteRun(r)
	r.claim()
}

// stop gives every attempt back.
func (w *worker) stop() {
	w.slots.Stop()
	for _, r := range w.runs {
		w.e.afterIn(w.process, 2*w.e.settings.NetworkDelay, r.release)
	}
}

type link struct {
	worker    *worker
	partition int
	state     uplink.Link
}

// A frameAddress says where the replies to a frame go.
type frameAddress struct {
	link   *link
	number int
}

func openLink(w *worker, partition int) *link {
	l := &link{worker: w, partition: partition}
	w.e.every(w.process, uplink.Heartbeat, func() {
		l.state.Tick()
		l.sendFrame()
	})
	return l
}

func (l *link) sendFrame() {
	w, e := l.worker, l.worker.e
	frame, ok := l.state.NextFrame(e.now(), nil, e.settings.MessageBytes)
	if !ok {
		return
	}
	replyTo := fmt.Sprint(w.name, ".", l.partition, ".", frame.Number)
	e.ledger.frames[replyTo] = frameAddress{link: l, number: frame.Number}
	e.sendToPartition(w.process, l.partition, func(p *projector) {
		runs := must(events.DecodeFrame(frame.Data))
		p.receive(writer.Message{Frame: &writer.Frame{Runs: runs, ReplyTo: replyTo, MaxReplyBytes: e.settings.MessageBytes}})
	})
}

func (l *link) receive(frame int, encoded []byte) {
	w, e := l.worker, l.worker.e
	for _, update := range l.state.Receive(e.now(), frame, must(events.DecodeAcks(encoded))) {
		r := e.ledger.runs[update.Run].run
		switch update.Kind {
		case uplink.Granted:
			r.generate(update.Prompt)
		case uplink.GrantedWithoutPrompt:
			r.fetchPrompt()
		case uplink.HasRoom:
			// No script is long enough to fill a backlog.
		case uplink.Stopped:
			w.runs = slices.DeleteFunc(w.runs, func(other *run) bool { return other == r })
			r.release()
		}
	}
	l.sendFrame()
}
