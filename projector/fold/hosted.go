package fold

import (
	"strings"

	"respool/events"
)

// A hosted is the part of an item that respool finishes itself, and not the model: a listing,
// a call, a request for approval or a compaction. Such an item is *settled* by its done event.
// For a call that comes after the model has closed it, so item.status is only that of its arguments.
type hosted struct {
	// view is the item as clients see it, less its id.
	view events.Item

	// server is set for the items of MCP tools. tool is set for a call or an approval, unless no such tool is offered.
	server *events.MCPServer
	tool   *events.MCPTool
	// foregone, if it is set, is how the call ends without being made.
	foregone *events.Item

	// mayHaveRun says that the call may have reached its server.
	mayHaveRun bool
	// failures counts the tries that got no answer, and losses those whose executor was lost.
	failures, losses int
	// report is the text that the current try has sent so far.
	report strings.Builder
}

func newHosted(kind events.ItemType, server *events.MCPServer, tool *events.MCPTool) *hosted {
	h := &hosted{view: events.Item{Type: kind, MCP: &events.MCPDetails{Server: server.Label}}, server: server, tool: tool}
	if tool != nil {
		h.view.Name = tool.Name
	}
	return h
}

func (h *hosted) isSettled() bool { return h.view.Status != "" && h.view.Status != events.InProgress }

// hostedShapes have a delta event only where the model's arguments stream.
var hostedShapes = map[events.ItemType]*textShape{
	events.MCPList:            {item: events.MCPList},
	events.MCPCall:            &mcpCallShape,
	events.MCPApprovalRequest: {item: events.MCPApprovalRequest},
	events.CompactionItem:     {item: events.CompactionItem},
}

var mcpCallShape = textShape{item: events.MCPCall, delta: events.MCPArgumentsDelta, done: events.MCPArgumentsDone}

type hostedState struct {
	kind   events.ItemType
	status events.Status
}

// hostedEvents announce the states of listings and calls. The specification has none for a call that is incomplete.
var hostedEvents = map[hostedState]events.EventType{
	{events.MCPList, events.InProgress}: events.MCPListInProgress,
	{events.MCPList, events.Completed}:  events.MCPListCompleted,
	{events.MCPList, events.Failed}:     events.MCPListFailed,
	{events.MCPList, events.Incomplete}: events.MCPListFailed,
	{events.MCPCall, events.InProgress}: events.MCPCallInProgress,
	{events.MCPCall, events.Completed}:  events.MCPCallCompleted,
	{events.MCPCall, events.Failed}:     events.MCPCallFailed,
}

func (o *output) announce(it *item) {
	if kind, exists := hostedEvents[hostedState{it.hosted.view.Type, it.hosted.view.Status}]; exists {
		o.emit(events.Payload{Type: kind, ItemID: it.id, OutputIndex: &it.index})
	}
}

// showHosted adds an item that the model has not generated. An approved call has all its arguments at once.
func (o *output) showHosted(it *item) {
	it.status = events.Completed
	o.show(it)
	if it.hosted.view.Type == events.MCPCall {
		o.emitDelta(it, it.text.String(), nil)
		o.endArguments(it)
	}
}

func (o *output) endArguments(it *item) {
	it.hosted.view.Arguments = it.text.String()
	o.emitIn(it, events.Payload{Type: events.MCPArgumentsDone, Arguments: &it.hosted.view.Arguments})
}

// closeHosted follows the end of what the model writes of an item. A call then waits for its result, or for the response's end.
func (o *output) closeHosted(it *item) {
	if it.hosted.view.Type == events.MCPCall {
		o.endArguments(it)
		return
	}
	o.settle(it, it.status)
}

// settle emits an item's last events.
func (o *output) settle(it *item, status events.Status) {
	it.hosted.view.Status = status
	it.hosted.report.Reset()
	o.announce(it)
	o.changed = append(o.changed, it)
	o.emit(events.Payload{Type: events.ItemDone, OutputIndex: &it.index, Item: new(o.view(it))})
}

// settleWithError ends a listing or a call that has no result.
func (o *output) settleWithError(it *item, status events.Status, cause events.MCPError) {
	it.hosted.view.MCP.Error = &cause
	o.settle(it, status)
}

func noAnswer(message string) events.MCPError {
	return events.MCPError{Type: events.MCPProtocolError, Code: events.CodeNoAnswer, Message: message}
}

// abandonHosted settles the items that the response's end leaves without a result, and says what is known of each.
func (o *output) abandonHosted() {
	for _, it := range o.items {
		switch h := it.hosted; {
		case h == nil || h.isSettled():
		case h.view.MCP == nil || h.view.Type == events.MCPApprovalRequest: // only a damaged log leaves these open
			o.settle(it, events.Incomplete)
		case h.view.Type == events.MCPList:
			o.settleWithError(it, events.Incomplete, noAnswer("The response ended before the tools were listed."))
		case h.mayHaveRun:
			o.settleWithError(it, events.Incomplete, noAnswer(events.MessageOutcomeUnknown))
		default:
			o.settleWithError(it, events.Incomplete, noAnswer(events.MessageNotMade))
		}
	}
}
