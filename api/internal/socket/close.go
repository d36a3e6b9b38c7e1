package socket

import (
	"net/http"
	"time"

	"github.com/coder/websocket"

	"respool/events"
)

// closeTimeout is how long a client has to take a socket's last messages, and to answer its close frame.
const closeTimeout = 2 * time.Second

// A farewell says why a socket closes.
type farewell struct {
	code websocket.StatusCode
	// problem may be nil. Its code is the reason in the close frame.
	problem *events.Problem
}

func (f *farewell) Error() string { return f.code.String() }

// OpenAI's SDKs connect again after the close codes 1001, 1011, 1012 and 1013.
var (
	disconnected = &farewell{code: websocket.StatusGoingAway}
	restarting   = &farewell{code: websocket.StatusServiceRestart, problem: &events.Problem{
		Status: http.StatusServiceUnavailable, Code: "server_restarting", Message: "This server is stopping. Connect again.",
	}}
	tooOld = &farewell{code: websocket.StatusGoingAway, problem: &events.Problem{
		Status: http.StatusBadRequest, Code: "websocket_connection_limit_reached",
		Message: "This WebSocket has reached the end of its lifetime. Open a new one to continue.",
	}}
)

// leaveWhenDue waits for the end of the socket's lifetime, and for a drain.
func (s *socket) leaveWhenDue() {
	lifetime := time.NewTimer(s.server.config.Lifetime)
	defer lifetime.Stop()
	for {
		select {
		case <-lifetime.C:
			s.leave(tooOld)
		case <-s.server.draining.Done():
			s.leave(restarting)
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// leave refuses the creates that wait and all later ones, and closes the socket as soon as its responses allow.
func (s *socket) leave(why *farewell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = why
	for _, c := range s.waiting {
		c.hold.release()
		s.sendError(c.streamID, why.problem)
	}
	s.waiting = nil
	s.stopIfFreeToLeave()
}

// stopIfFreeToLeave needs s.mu. Old age cuts no response. A drain cuts those that the client can resume over HTTP.
func (s *socket) stopIfFreeToLeave() {
	if s.leaving == nil {
		return
	}
	for _, l := range s.lanes {
		canCut := s.leaving == restarting && l.latest != nil && l.latest.canBeResumed()
		if l.busy && !canCut {
			return
		}
	}
	s.stop(s.leaving)
}

// close sends the last messages, and closes the connection.
func (s *socket) close(why *farewell) {
	// This also ends a write that is waiting for the client, and so has s.mu locked.
	hangUp := time.AfterFunc(closeTimeout, func() { _ = s.link.tcp.Close() })
	defer hangUp.Stop()
	s.sendLastMessages(why)
	reason := ""
	if why.problem != nil {
		reason = why.problem.Code
	}
	_ = s.link.ws.Close(why.code, reason) // fails only if the client has gone
}

func (s *socket) sendLastMessages(why *farewell) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		if l.latest != nil {
			s.failSteers(l.latest.takeSteers(), codeNoSuccessor, "The WebSocket is closing.")
		}
	}
	// A restart is no error of any request, and an error event would keep some clients from connecting again.
	if why.problem != nil && why != restarting {
		s.sendError("", why.problem)
	}
	s.silent = true
}

// forgetAll returns the socket's share of the shelf, once its tasks have ended.
func (s *socket) forgetAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.waiting {
		c.hold.release()
	}
	for _, l := range s.lanes {
		l.kept.put(nil)
	}
}
