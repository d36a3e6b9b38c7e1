package runhost

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/protocol/uplink"
	"respool/internal/wait"
)

// A link is the shell of one partition's uplink.Link. It gives that state
// machine a lock, a ticker and NATS, and wakes the goroutines of its runs.
type link struct {
	bus  *bus.Bus
	conn *bus.FrameConn
	// wake tells the sending goroutine that there may be a frame to send.
	wake wait.Signal
	// life ends when the link is closed, which stops every run.
	life  context.Context
	close context.CancelFunc

	mu    sync.Mutex
	state uplink.Link
	runs  map[uint64]*Run
}

// A Run is an executing goroutine's handle on its uplink.Run.
type Run struct {
	ID uint64
	// Granted gets one update, Granted or GrantedWithoutPrompt, once the run owns its attempt.
	Granted chan uplink.Update
	// Stopped ends when the projector wants no more of the run.
	Stopped context.Context

	link *link
	// state is guarded by link.mu.
	state   *uplink.Run
	hasRoom wait.Signal
	stop    context.CancelFunc
}

func openLink(b *bus.Bus, partition int) *link {
	l := &link{bus: b, wake: wait.NewSignal(), runs: map[uint64]*Run{}}
	l.life, l.close = context.WithCancel(context.Background())
	l.conn = b.OpenFrameConn(partition, l.receive)
	go l.sendFrames()
	return l
}

func (l *link) open(job events.Job) *Run {
	r := &Run{ID: rand.Uint64(), link: l, Granted: make(chan uplink.Update, 1), hasRoom: wait.NewSignal()}
	r.Stopped, r.stop = context.WithCancel(l.life)
	l.mu.Lock()
	defer l.mu.Unlock()
	r.state = l.state.Open(job, r.ID)
	l.runs[r.ID] = r
	return r
}

// Send queues a delta. It blocks while the run's backlog is full, which makes the engine wait.
func (r *Run) Send(delta events.Delta) {
	// Encoding comes first, so that other runs do not wait for it.
	var buffer [1][]byte
	mustWait := r.append(delta.Kind, uplink.AppendPieces(buffer[:0], delta))
	for mustWait {
		select {
		case <-r.hasRoom:
			mustWait = r.mustWait()
		case <-r.Stopped.Done():
			return
		}
	}
}

func (r *Run) append(kind events.DeltaKind, pieces [][]byte) (mustWait bool) {
	l := r.link
	l.mu.Lock()
	defer l.mu.Unlock()
	r.state.Append(kind, pieces)
	if l.state.MaySend() && r.state.Due() {
		l.wake.Notify()
	}
	return r.state.MustWait()
}

func (r *Run) mustWait() bool {
	r.link.mu.Lock()
	defer r.link.mu.Unlock()
	return r.state.MustWait()
}

// GatherFor lets the run's output wait for the heartbeat, if its prompt allows that.
func (r *Run) GatherFor(prompt *events.Prompt) {
	r.link.mu.Lock()
	defer r.link.mu.Unlock()
	r.state.GatherFor(prompt)
}

func (l *link) sendFrames() {
	defer l.conn.Cancel()
	heartbeat := time.NewTicker(uplink.Heartbeat)
	defer heartbeat.Stop()
	var buffer []byte
	for {
		select {
		case <-l.life.Done():
			return
		case <-l.wake:
		case <-heartbeat.C:
			l.tick()
		}
		frame, ok := l.nextFrame(buffer)
		if ok {
			l.conn.Send(frame.Number, frame.Data)
			buffer = frame.Data
		}
	}
}

func (l *link) tick() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Tick()
}

func (l *link) nextFrame(buffer []byte) (uplink.Frame, bool) {
	room := l.bus.MaxContent()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.NextFrame(time.Now(), buffer, room)
}

func (l *link) receive(frame int, acks []events.Ack) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, update := range l.state.Receive(time.Now(), frame, acks) {
		r := l.runs[update.Run]
		switch update.Kind {
		case uplink.Granted, uplink.GrantedWithoutPrompt:
			r.Granted <- update
		case uplink.HasRoom:
			r.hasRoom.Notify()
		case uplink.Stopped:
			delete(l.runs, r.ID)
			r.stop()
		}
	}
	if l.state.MaySend() {
		l.wake.Notify()
	}
}

func (l *link) lag() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.Lag(time.Now())
}

// Pace is the least time that the run should leave between two reads of its engine.
func (r *Run) Pace() time.Duration {
	r.link.mu.Lock()
	defer r.link.mu.Unlock()
	return r.link.state.Pace()
}
