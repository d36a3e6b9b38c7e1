package socket

import (
	"context"
	"errors"
	"net/http"
	"runtime/debug"
	"sync"

	"github.com/coder/websocket"

	"respool/api/internal/memory"
	"respool/events"
	"respool/internal/apikey"
	"respool/internal/budget"
	"respool/internal/wait"
)

// A socket is one client's WebSocket.
type socket struct {
	server *Server
	caller Caller
	link   *link

	// ctx ends when the socket begins to close. Its cause is a *farewell.
	ctx   context.Context
	stop  context.CancelCauseFunc
	tasks sync.WaitGroup

	// mu guards the fields below, and all that they point to. It stays locked while a message
	// is sent, so the client learns of changes in the order in which they were made.
	mu    sync.Mutex
	lanes map[string]*lane
	// waiting are the creates that have not started, oldest first.
	waiting []*create
	// running is how many lanes are busy.
	running int
	// responses has the running responses and those in ended, by id.
	responses map[string]*response
	// ended are the ids of the latest responses that have ended, oldest first.
	ended []string
	// leaving is set once the socket starts no further response.
	leaving *farewell
	// silent is set once the socket may send nothing more.
	silent bool
}

func newSocket(handshake context.Context, server *Server, caller Caller, l *link) *socket {
	s := &socket{server: server, caller: caller, link: l, lanes: map[string]*lane{}, responses: map[string]*response{}}
	s.ctx, s.stop = context.WithCancelCause(context.WithoutCancel(handshake))
	return s
}

// run returns when the socket has closed, and all of its goroutines have ended.
func (s *socket) run() {
	s.spawn(s.read)
	s.spawn(s.watchKey)
	s.spawn(s.pingWhileIdle)
	s.spawn(s.leaveWhenDue)
	select {
	case <-s.ctx.Done():
	case <-s.server.overdue.Done():
		s.stop(restarting)
	}
	why, _ := errors.AsType[*farewell](context.Cause(s.ctx))
	s.close(why)
	s.tasks.Wait()
	s.forgetAll()
}

// spawn runs a task of the socket. A panic in it ends only this socket, as one in a handler ends only its request.
func (s *socket) spawn(task func()) {
	s.tasks.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				s.server.config.Log.Error("a WebSocket met a panic", "cause", cause, "stack", string(debug.Stack()))
				s.stop(&farewell{code: websocket.StatusInternalError})
			}
		}()
		task()
	})
}

func (s *socket) read() {
	for s.ctx.Err() == nil {
		s.readMessage()
	}
}

func (s *socket) readMessage() {
	account := s.link.memory.Open()
	defer func() {
		if account != nil {
			account.Close()
		}
	}()
	body, err := s.link.receive(s.ctx, account)
	if last, ok := errors.AsType[*farewell](err); ok {
		s.stop(last)
		return
	}
	if err != nil {
		s.refuse("", err)
		return
	}
	switch m := parseMessage(body).(type) {
	case *create:
		if started := s.onCreate(m, account); started {
			account = nil
		}
	case *steer:
		s.onSteer(m)
	case *interrupt:
		s.onInterrupt(m)
	case *refusal:
		s.refuse(m.streamID, m.err)
	}
}

// refuse answers a message that cannot be understood.
func (s *socket) refuse(streamID string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendError(streamID, s.explain(err))
}

// explain returns what to tell the client of an error.
func (s *socket) explain(err error) *events.Problem {
	if errors.Is(err, budget.ErrBusy) {
		return memory.Busy()
	}
	problem := *s.caller.Explain(err)
	if problem.Code == "previous_response_not_found" {
		problem.Status = http.StatusBadRequest // as specified for WebSockets
		problem.Message += " Of the responses that are not stored, a socket keeps only the latest of each lane, " +
			"and only while the server has memory for it. Send the whole history instead."
	}
	return &problem
}

// checkKey closes the socket if its key is no longer good. It returns any error of the check.
func (s *socket) checkKey() error {
	err := s.caller.CheckKey()
	// Any other error is an outage, during which the responses that are running go on.
	if problem, refused := errors.AsType[*events.Problem](err); refused {
		s.stop(&farewell{code: websocket.StatusPolicyViolation, problem: problem})
	}
	return err
}

func (s *socket) watchKey() {
	for wait.For(s.ctx, wait.UntilNextTick(apikey.RecheckEvery)) {
		_ = s.checkKey() // the next tick tries again
	}
}

// pingWhileIdle leaves a busy socket to the heartbeats of its responses.
func (s *socket) pingWhileIdle() {
	for wait.For(s.ctx, s.server.config.Heartbeat) {
		s.mu.Lock()
		idle := s.running == 0
		s.mu.Unlock()
		if idle {
			s.link.ping()
		}
	}
}
