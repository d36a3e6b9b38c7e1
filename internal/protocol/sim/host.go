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

// A host is what a worker and an executor share: real uplinks and real slots in a simulated shell, which does what package runhost does.
type host struct {
	*process
	e     *episode
	links [store.Partitions]*link
	slots *slots.State
	// take starts a run, if the job gets a slot.
	take func(schedule.Assignment)
	// runs are those that no projector has stopped yet, oldest first.
	runs []*run
	// wakeAt is when the earliest timer for a report is set.
	wakeAt time.Time
}

func newHost(e *episode, role string) *host {
	h := &host{process: e.newProcess(role), e: e}
	h.slots = slots.New(h.name, 1, 0)
	return h
}

// hosts returns the workers' and the executors'.
func (e *episode) hosts() []*host {
	all := make([]*host, 0, len(e.workers)+len(e.executors))
	for _, w := range e.workers {
		all = append(all, w.host)
	}
	for _, x := range e.executors {
		all = append(all, x.host)
	}
	return all
}

// hostNamed returns nil if that process has been replaced.
func (e *episode) hostNamed(name string) *host {
	for _, h := range e.hosts() {
		if h.name == name {
			return h
		}
	}
	return nil
}

func (h *host) hasRuns() bool { return len(h.runs) > 0 }

// report sends a report if one is due.
func (h *host) report() {
	e := h.e
	if report := h.slots.NextReport(e.now()); report != nil {
		if health := report.Engines[0].Health; health != schedule.Up {
			e.report.Activity["reports of an engine that is "+string(health)]++
		}
		e.sendToDispatcher(h.process, dispatcher.Message{Report: report})
	}
	at := h.slots.WakeAt(e.now())
	if h.wakeAt.After(e.now()) && !at.Before(h.wakeAt) {
		return
	}
	h.wakeAt = at
	e.afterIn(h.process, at.Sub(e.now()), h.report)
}

func (h *host) obey(orders schedule.Orders) {
	for _, assignment := range orders.Assign {
		h.take(assignment)
	}
	for _, key := range orders.Pause {
		if i := slices.IndexFunc(h.runs, func(r *run) bool { return !r.closed && schedule.KeyOf(&r.job) == key }); i >= 0 {
			h.runs[i].work.pause()
		}
	}
	h.report()
}

// A run is one execution of an attempt.
type run struct {
	e        *episode
	id       uint64
	job      events.Job
	response *response
	link     *link
	state    *uplink.Run
	slot     *slots.Run
	work     work
	// closed says that its close is queued, and its slot is free.
	closed bool
}

// work is what a run does: a generation, or a step of tools.
type work interface {
	// begin follows the news that the run owns its attempt.
	begin(grant uplink.Update)
	pause()
	// abort gives the work up, because nobody wants it or because the process is about to exit.
	abort()
}

// open returns nil if the job gets no slot.
func (h *host) open(assignment schedule.Assignment, work work, meter slots.Meter) *run {
	e, job := h.e, assignment.Job
	slot := h.slots.Assign(e.now(), assignment, meter)
	if slot == nil {
		e.report.Activity["assignments that were declined or repeated"]++
		return nil
	}
	if h.links[job.Partition] == nil {
		h.links[job.Partition] = openLink(h, job.Partition)
	}
	r := &run{e: e, id: e.Uint64(), job: job, response: e.ledger.responses[job.ResponseID], slot: slot, work: work}
	r.link = h.links[job.Partition]
	r.state = r.link.state.Open(job, r.id)
	h.runs = append(h.runs, r)
	e.ledger.noteRun(r)
	return r
}

func (r *run) send(delta events.Delta) {
	r.state.Append(delta.Kind, uplink.AppendPieces(nil, delta))
	r.link.sendFrame()
}

func (r *run) claim() {
	h := r.link.host
	r.send(events.Delta{Kind: events.KindStart, Start: &events.Start{
		Attempt: r.job.Attempt, Run: r.id, Worker: h.name, ShowsPresence: h.showsPresence,
		EngineID: r.slot.EngineID, Model: r.slot.Model, IsExecutor: r.job.Model == schedule.ToolsModel,
	}})
}

type link struct {
	host      *host
	partition int
	state     uplink.Link
}

// A frameAddress says where the replies to a frame go.
type frameAddress struct {
	link   *link
	number int
}

func openLink(h *host, partition int) *link {
	l := &link{host: h, partition: partition}
	h.e.every(h.process, uplink.Heartbeat, func() {
		l.state.Tick()
		l.sendFrame()
	})
	return l
}

func (l *link) sendFrame() {
	h, e := l.host, l.host.e
	frame, ok := l.state.NextFrame(e.now(), nil, e.settings.MessageBytes)
	if !ok {
		return
	}
	replyTo := fmt.Sprint(h.name, ".", l.partition, ".", frame.Number)
	e.ledger.frames[replyTo] = frameAddress{link: l, number: frame.Number}
	e.sendToPartition(h.process, l.partition, func(p *projector) {
		runs := must(events.DecodeFrame(frame.Data))
		p.receive(writer.Message{Frame: &writer.Frame{Runs: runs, ReplyTo: replyTo, MaxReplyBytes: e.settings.MessageBytes}})
	})
}

func (l *link) receive(frame int, encoded []byte) {
	h, e := l.host, l.host.e
	for _, update := range l.state.Receive(e.now(), frame, must(events.DecodeAcks(encoded))) {
		r := e.ledger.runs[update.Run].run
		switch update.Kind {
		case uplink.Granted, uplink.GrantedWithoutPrompt:
			r.work.begin(update)
		case uplink.HasRoom:
			// No script is long enough to fill a backlog.
		case uplink.Stopped:
			h.runs = slices.DeleteFunc(h.runs, func(other *run) bool { return other == r })
			r.work.abort()
		}
	}
	l.sendFrame()
}
