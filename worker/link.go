package worker

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/wait"
)

const (
	// heartbeat is how often every run is named, and an unanswered frame sent again.
	heartbeat = 400 * time.Millisecond
	// backlogLimit is how many bytes of a run may await their commit before the
	// engine is made to wait.
	backlogLimit = 4 << 20
	// quickReply is a round trip that shows no load, and maxPace bounds the delay that pacing adds.
	quickReply = 3 * time.Millisecond
	maxPace    = 150 * time.Millisecond
)

// A link delivers the deltas of one partition's runs. One frame is in flight at
// a time, so an idle link sends a delta at once and a busy one batches by itself.
type link struct {
	bus  *bus.Bus
	line *bus.Line
	wake wait.Signal

	// roundTrip is a moving average of how long a frame waits for its reply.
	roundTrip atomic.Int64

	life  context.Context
	close context.CancelFunc

	mu   sync.Mutex
	runs map[uint64]*run
	// sent is the number of the latest frame, and awaited that it has no reply yet.
	sent    int
	awaited bool
	// silentSince is when the oldest frame with no reply was sent, if there is one.
	silentSince time.Time
}

// A run is one execution of an attempt.
type run struct {
	id   uint64
	job  *events.Job
	link *link
	// granted gets the prompt, or nothing, once the run owns its attempt.
	granted chan []byte
	// stopped ends when the projector wants no more of the run.
	stopped context.Context
	stop    context.CancelFunc
	drained wait.Signal

	// Guarded by link.mu. Backlog holds the encoded deltas from index committed on.
	isGranted    bool
	committed    int
	backlog      [][]byte
	backlogBytes int
}

func openLink(b *bus.Bus, partition int) *link {
	l := &link{bus: b, wake: wait.NewSignal(), runs: map[uint64]*run{}}
	l.life, l.close = context.WithCancel(context.Background())
	l.line = b.OpenLine(partition, l.acknowledge)
	go l.pump()
	return l
}

func (l *link) open(job *events.Job) *run {
	r := &run{id: rand.Uint64(), job: job, link: l, granted: make(chan []byte, 1), drained: wait.NewSignal()}
	r.stopped, r.stop = context.WithCancel(l.life)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.runs[r.id] = r
	return r
}

// send queues a delta, which is kept until the projector says it is committed.
func (r *run) send(delta events.Delta) {
	l := r.link
	var scratch [1][]byte
	pieces := appendPieces(scratch[:0], delta)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, piece := range pieces {
		r.backlog, r.backlogBytes = append(r.backlog, piece), r.backlogBytes+len(piece)
	}
	if !l.awaited {
		l.wake.Notify()
	}
	for r.backlogBytes > backlogLimit && r.stopped.Err() == nil {
		l.mu.Unlock()
		select {
		case <-r.drained:
		case <-r.stopped.Done():
		}
		l.mu.Lock()
	}
}

func (l *link) pump() {
	defer l.line.Cancel()
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	var buffer []byte
	for {
		isBeat := false
		select {
		case <-l.life.Done():
			return
		case <-l.wake:
		case <-beat.C:
			isBeat = true
		}
		if number, frame := l.nextFrame(buffer[:0], isBeat); frame != nil {
			l.line.Send(number, frame)
			buffer = frame
		}
	}
}

// nextFrame packs what waits, from each run's last committed delta on. The
// map's random order shares a full frame out fairly.
func (l *link) nextFrame(buffer []byte, isBeat bool) (int, []byte) {
	room := l.bus.Room()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.awaited && !isBeat {
		return 0, nil
	}
	var frame []byte
	for _, r := range l.runs {
		count := 0
		for ; count < len(r.backlog) && room > 0; count++ {
			room -= len(r.backlog[count])
		}
		if count > 0 || isBeat && r.committed > 0 {
			if frame == nil {
				frame = append(buffer, events.NewFrame()...)
			}
			frame = events.AppendRun(frame, r.job, r.id, r.committed, r.backlog[:count])
		}
	}
	if l.awaited = frame != nil; !l.awaited {
		l.silentSince = time.Time{}
		return 0, nil
	}
	if l.sent++; l.silentSince.IsZero() {
		l.silentSince = time.Now()
	}
	return l.sent, frame
}

func (l *link) acknowledge(frame int, acks []events.Ack) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Prompts come ahead of the frame's commit, in a message of their own.
	if len(acks) > 0 && len(acks[0].Prompt) > 0 {
		for _, ack := range acks {
			if r := l.runs[ack.Run]; r != nil {
				r.grant(ack.Prompt)
			}
		}
		return
	}
	if !l.silentSince.IsZero() {
		l.roundTrip.Store((7*l.roundTrip.Load() + int64(min(time.Since(l.silentSince), maxPace))) / 8)
	}
	l.silentSince = time.Time{}
	for _, ack := range acks {
		r := l.runs[ack.Run]
		switch {
		case r == nil:
		case ack.Stop:
			delete(l.runs, ack.Run)
			r.stop()
		case ack.Next > r.committed && ack.Next <= r.committed+len(r.backlog):
			r.grant(nil)
			done := ack.Next - r.committed
			for _, piece := range r.backlog[:done] {
				r.backlogBytes -= len(piece)
			}
			r.committed, r.backlog = ack.Next, r.backlog[done:]
			r.drained.Notify()
		}
	}
	if frame == l.sent {
		l.awaited = false
		l.wake.Notify()
	}
}

func (r *run) grant(prompt []byte) {
	if !r.isGranted {
		r.isGranted = true
		r.granted <- prompt
	}
}

func (l *link) lag() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silentSince.IsZero() {
		return 0
	}
	return time.Since(l.silentSince)
}

// pace spaces a run's reads of its engine as replies slow down. Tokens then
// gather in the kernel, and share one read, one row and one write to the client.
func (l *link) pace() time.Duration {
	return min(4*(time.Duration(l.roundTrip.Load())-quickReply), maxPace)
}
