package fold

import (
	"encoding/json"
	"slices"

	"respool/events"
)

// maxTasks is how many calls an executor makes at once. The others wait, so that a crash leaves no doubt about them.
const maxTasks = 16

// A toolLoop is what a response knows of its MCP servers, and the work that they have yet to do.
type toolLoop struct {
	request *events.Request
	// lists has each server's tools by its label, and offers are made of them once none is missing.
	lists  map[string][]events.MCPTool
	offers []offer
	stage  toolStage

	// queue has the listings and calls that are not settled. tasks are those of them that the current attempt has not reported on.
	queue, tasks []*item
	// calls counts those that were queued, and rounds the generations that made any.
	calls, rounds int
	// fault is the first item that fails the response: a listing that failed, or a call whose outcome is unknown.
	fault *item
}

// A toolStage is what a toolLoop queues next.
type toolStage int

const (
	listings toolStage = iota
	approvedCalls
	generatedCalls
)

func newToolLoop(request *events.Request) toolLoop {
	l := toolLoop{request: request, lists: map[string][]events.MCPTool{}}
	if request.MCP == nil {
		l.stage = generatedCalls
	}
	return l
}

// queueNext fills an empty queue with what must be done before the first generation.
func (l *toolLoop) queueNext() {
	if len(l.queue) == 0 && l.stage == listings {
		l.stage = approvedCalls
		l.queueListings()
	}
	if len(l.queue) == 0 && l.stage == approvedCalls {
		l.stage = generatedCalls
		l.offerTools()
		l.queueApproved()
	}
}

func (l *toolLoop) queueListings() {
	for i := range l.request.MCP.Servers {
		server := &l.request.MCP.Servers[i]
		if list, isKnown := l.request.MCP.Lists[server.Label]; isKnown {
			l.lists[server.Label] = list
		} else {
			l.queue = append(l.queue, &item{hosted: newHosted(events.MCPList, server, nil)})
		}
	}
}

func (l *toolLoop) queueApproved() {
	for _, approved := range l.request.MCP.Approved {
		h := newHosted(events.MCPCall, l.request.MCP.Server(approved.Server), nil)
		h.view.Name, h.view.MCP.RequestID, h.foregone = approved.Name, approved.RequestID, approved.Earlier
		if o := l.find(func(o offer) bool { return o.server == h.server && o.tool.Name == approved.Name }); o != nil {
			h.tool = o.tool
		}
		it := &item{hosted: h}
		it.text.WriteString(approved.Arguments)
		l.queueCall(it)
	}
}

// queueCalls takes the calls that a generation has finished.
func (l *toolLoop) queueCalls(generated []*item) {
	l.rounds++
	for _, it := range generated {
		if it.hosted != nil && it.hosted.view.Type == events.MCPCall {
			l.queueCall(it)
		}
	}
}

func (l *toolLoop) queueCall(it *item) {
	// These are JSON-RPC's codes, as a server would answer.
	const methodNotFound, invalidParams = -32601, -32602
	switch h, arguments := it.hosted, it.text.String(); {
	case h.foregone != nil:
	case h.tool == nil:
		h.foregone = refusedCall(methodNotFound, "The call was not made, because no such tool is offered.")
	case !startsObject(arguments) || !json.Valid([]byte(arguments)):
		h.foregone = refusedCall(invalidParams, "The call was not made, because its arguments are not a JSON object.")
	}
	l.calls++
	l.queue = append(l.queue, it)
}

func refusedCall(code int, message string) *events.Item {
	cause := &events.MCPError{Type: events.MCPProtocolError, Code: code, Message: message}
	return &events.Item{Status: events.Failed, MCP: &events.MCPDetails{Error: cause}}
}

// planTasks chooses the next attempt's work. Items that are not shown yet will be, from nextIndex on, when it starts.
func (l *toolLoop) planTasks(nextIndex int) []events.ToolTask {
	l.tasks = nil
	planned := []events.ToolTask{}
	for _, it := range l.queue {
		if it.id == "" {
			it.index = nextIndex
			nextIndex++
		}
		h := it.hosted
		if h.foregone != nil || len(planned) == maxTasks {
			continue
		}
		task := events.ToolTask{Item: it.index, Server: h.server.Label, Name: h.view.Name, Arguments: it.text.String()}
		if h.view.Type == events.MCPList {
			task.Allowed = h.server.Allowed
		}
		l.tasks = append(l.tasks, it)
		planned = append(planned, task)
	}
	return planned
}

// remove takes an item that has been settled out of the queue.
func (l *toolLoop) remove(it *item) {
	l.queue = slices.DeleteFunc(l.queue, func(other *item) bool { return other == it })
	failsResponse := it.hosted.view.Status == events.Incomplete || it.hosted.view.Type == events.MCPList && it.hosted.view.MCP.Error != nil
	if failsResponse && l.fault == nil {
		l.fault = it
	}
}
