package socket

import (
	"fmt"
	"net/http"
	"slices"

	"respool/api/internal/memory"
	"respool/events"
)

// The limits of one socket.
const (
	maxNamedLanes = 32
	maxRunning    = 16
	maxWaiting    = 256
)

// A lane runs the creates that share a stream_id, one after the other.
type lane struct {
	// id is empty for the default lane.
	id string
	// busy says that a create of the lane is being accepted, or that its response is running.
	busy bool
	// latest is the last response that was accepted in the lane, if any.
	latest *response
	// kept has that response's turn, unless Postgres has its whole history.
	kept *slot
}

// A create is a request for a response, from the client or for the successor of a response that was steered.
type create struct {
	streamID   string
	previousID string
	// body is what the dialect parses. settings is the same without the input and the previous response.
	body, settings []byte
	// warmUp is generate:false, and compacts says that context_management is set.
	warmUp, compacts bool
	isSuccessor      bool
	// invalid says what is wrong with the fields that the socket has read, if anything.
	invalid error
	// hold pays for the create while it waits.
	hold *hold

	// The other fields are set when the create starts.
	lane *lane
	// parent is the previous response's turn, if a lane has kept it.
	parent *turn
	// steers come before the create's own input.
	steers []*steer
}

// onCreate starts a create, or makes it wait. If it has started, its response has taken over the account.
func (s *socket) onCreate(c *create, account *memory.Account) (started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	if s.leaving != nil {
		s.sendError(c.streamID, s.leaving.problem)
		return false
	}
	if problem := s.openLane(c.streamID); problem != nil {
		s.sendError(c.streamID, problem)
		return false
	}
	if s.canStart(c) {
		s.start(c, account)
		return true
	}
	if problem := s.enqueue(c); problem != nil {
		s.sendError(c.streamID, problem)
	}
	return false
}

// openLane needs s.mu. It adds a lane, unless the socket has that one already.
func (s *socket) openLane(id string) *events.Problem {
	if s.lanes[id] != nil {
		return nil
	}
	named := len(s.lanes)
	if s.lanes[""] != nil {
		named--
	}
	if id != "" && named == maxNamedLanes {
		return &events.Problem{
			Status: http.StatusBadRequest, Code: "websocket_stream_limit_reached", Param: "stream_id",
			Message: fmt.Sprintf("A WebSocket may have at most %d named lanes. Use one of them again, or open another socket.", maxNamedLanes),
		}
	}
	s.lanes[id] = &lane{id: id, kept: s.server.shelf.newSlot(s.caller.Tenant)}
	return nil
}

// enqueue needs s.mu.
func (s *socket) enqueue(c *create) *events.Problem {
	if len(s.waiting) == maxWaiting {
		return &events.Problem{
			Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded",
			Message: fmt.Sprintf("At most %d requests may wait on one WebSocket. Send this one again when a response has ended.", maxWaiting),
		}
	}
	c.hold = s.server.shelf.hold(s.caller.Tenant, cap(c.body)+cap(c.settings))
	if c.hold == nil {
		problem := memory.Busy()
		problem.Message = "This server has no memory to keep the request while it waits for its lane. Send it again when the lane is idle."
		return problem
	}
	s.waiting = append(s.waiting, c)
	return nil
}

// canStart needs s.mu. No create overtakes another, because one that waits is started as soon as it can be.
func (s *socket) canStart(c *create) bool {
	return !s.lanes[c.streamID].busy && s.running < maxRunning
}

// start needs s.mu. It finds the create's parent now, because a later create may make the parent's lane forget it.
func (s *socket) start(c *create, account *memory.Account) {
	c.lane = s.lanes[c.streamID]
	c.lane.busy = true
	s.running++
	if parent := s.responses[c.previousID]; parent != nil {
		c.parent = parent.lane.kept.get().latestEnded(parent.id)
		if parent.lane == c.lane {
			c.steers = parent.takeSteers()
		}
	}
	s.spawn(func() { s.respond(c, account) })
}

// vacate needs s.mu. It frees a lane, and starts what can run then. successor goes first, and may be nil.
func (s *socket) vacate(l *lane, successor *create) {
	l.busy = false
	s.running--
	if s.ctx.Err() != nil {
		return
	}
	if successor != nil {
		s.start(successor, s.link.memory.Open())
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(c *create) bool {
		ready := s.canStart(c)
		if ready {
			s.start(c, s.link.memory.Open())
		}
		return ready
	})
	s.stopIfFreeToLeave()
}
