package sim

import (
	"fmt"
	"slices"

	"respool/events"
	"respool/internal/protocol/uplink"
	"respool/internal/protocol/writer"
	"respool/store"
)

// A worker has real uplinks in a simulated shell, which does what package worker does.
type worker struct {
	*process
	e        *episode
	links    [store.Partitions]*link
	busy     int
	stopping bool
	// runs are those that no projector has stopped yet, oldest first.
	runs []*run
}

func startWorker(e *episode) *worker { return &worker{process: e.newProcess("worker"), e: e} }

func (w *worker) hasRuns() bool { return len(w.runs) > 0 }

func (w *worker) wantsJob() bool {
	return !w.stopping && w.busy < w.e.settings.Slots && w.e.awake(w.process) && w.e.onBus(w.process)
}

// take gives a job a slot, and starts its run.
func (w *worker) take(job events.Job) *run {
	if w.links[job.Partition] == nil {
		w.links[job.Partition] = openLink(w, job.Partition)
	}
	r := &run{id: w.e.Uint64(), job: job, link: w.links[job.Partition]}
	r.state = r.link.state.Open(job, r.id)
	w.busy++
	w.runs = append(w.runs, r)
	w.e.ledger.noteRun(r)
	w.e.afterIn(w.process, w.e.around(w.e.settings.NetworkDelay), r.claim)
	return r
}

// stop gives every attempt back.
func (w *worker) stop() {
	w.stopping = true
	for _, r := range w.runs {
		w.e.afterIn(w.process, 2*w.e.settings.NetworkDelay, func() { r.close(events.CloseReleased) })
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
			r.granted()
			r.generate(update.Prompt)
		case uplink.GrantedWithoutPrompt:
			r.granted()
			r.fetchPrompt()
		case uplink.HasRoom:
			// No script is long enough to fill a backlog.
		case uplink.Stopped:
			w.runs = slices.DeleteFunc(w.runs, func(other *run) bool { return other == r })
			e.queue.done(w.process, r.job)
			r.close(events.CloseReleased)
		}
	}
	l.sendFrame()
}
