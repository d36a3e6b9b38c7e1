package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"respool/events"
)

// This file is the MCP server, and an executor's requests to it.

const serverLabel = "port"

var (
	readTool = &events.MCPTool{Name: "read", InputSchema: []byte("{}"), Annotations: &events.MCPAnnotations{ReadOnly: true}}
	putTool  = &events.MCPTool{Name: "put", InputSchema: []byte("{}"), Annotations: &events.MCPAnnotations{Idempotent: true}}
	// payTool is the one that must not run twice.
	payTool = &events.MCPTool{Name: "pay", InputSchema: []byte("{}")}

	serverTools = []events.MCPTool{*readTool, *putTool, *payTool}
)

// A call is one that a script makes, or the listing of the tools, with all that the server knows of it.
type call struct {
	// tool is nil for the listing.
	tool      *events.MCPTool
	arguments string
	// after is how many generations must have finished before it may run. It may never if isCut.
	after int
	isCut bool

	// takes is about how long the tool runs.
	takes time.Duration
	// fails makes the tool answer with an error of its own. large and unstorable are as in a script.
	fails, large, unstorable bool

	// answers has one for each time that it has run. The first is an earlier response's if madeEarlier.
	answers     []string
	madeEarlier bool
	// troubled says that a request for it went wrong between the executor and the server.
	troubled bool
	// settled is its item, once that is committed with a result or an error.
	settled *events.Item
}

// answer runs the tool. Each answer differs from all others, so that one which is given to another call shows.
func (c *call) answer() string {
	text := fmt.Sprintf("answer %d to %s", len(c.answers)+1, c.arguments)
	switch {
	case c.tool == nil:
		text = string(events.JSON(serverTools))
	case c.unstorable:
		text = unstorableToken
	case c.large:
		text += strings.Repeat("é", 20_000)
	}
	c.answers = append(c.answers, text)
	return text
}

// A toolRequest is one try of a call.
type toolRequest struct {
	step *toolStep
	item int
	call *call
	// sent says that it has left the executor, and reported that the executor waits for it no longer.
	sent, reported bool
}

func (q *toolRequest) send() {
	e, c := q.step.e, q.call
	if q.reported {
		return
	}
	there := e.around(e.settings.NetworkDelay)
	if !e.faulty || !e.chance(e.settings.ToolFaults) {
		q.arriveAfter(there, q.reply)
		return
	}
	c.troubled, q.step.response.troubled = true, true
	switch id := q.step.job.ResponseID; e.IntN(4) {
	case 0:
		e.noteFault("an MCP server takes no connection", id)
		q.giveUpAfter(there, events.ToolUnsent)
	case 1:
		e.noteFault("a call's connection breaks before the tool runs", id)
		q.sent = true
		q.giveUpAfter(there, events.ToolBroken)
	case 2:
		e.noteFault("a call's connection breaks after the tool has run", id)
		q.arriveAfter(there, func(string) { q.giveUpAfter(e.upTo(c.takes), events.ToolBroken) })
	default:
		e.noteFault("a call runs after it was given up", id)
		timeout := e.upTo(time.Second)
		q.arriveAfter(timeout+e.upTo(longestFault/2), func(string) {})
		q.giveUpAfter(timeout, pick(e.dice, events.ToolBroken, events.ToolUnanswered))
	}
}

// arriveAfter runs the tool, whatever has become of the executor by then.
func (q *toolRequest) arriveAfter(delay time.Duration, then func(answer string)) {
	e := q.step.e
	q.sent = true
	if owner := q.step.response.owner; owner == nil || owner.run != q.step.run {
		e.report.Activity["calls that an executor sent after it had lost its attempt"]++
	}
	e.after(delay, func() {
		answer := q.call.answer()
		e.checkRunning(q.step.response, q.call)
		then(answer)
	})
}

func (q *toolRequest) reply(answer string) {
	e, report := q.step.e, events.ToolReport{Outcome: events.ToolAnswered}
	if q.call.fails {
		report.ErrorType = events.MCPExecutionError
	}
	e.afterIn(q.step.executor.process, e.around(q.call.takes), func() { q.report(report, answer) })
}

func (q *toolRequest) giveUpAfter(delay time.Duration, outcome events.ToolOutcome) {
	q.step.e.afterIn(q.step.executor.process, delay, func() { q.giveUp(outcome) })
}

func (q *toolRequest) cancel() {
	if q.sent {
		q.giveUp(events.ToolBroken)
	} else {
		q.giveUp(events.ToolUnsent)
	}
}

func (q *toolRequest) giveUp(outcome events.ToolOutcome) {
	q.report(events.ToolReport{Outcome: outcome, ErrorType: events.MCPProtocolError, ErrorCode: events.CodeNoAnswer}, "No answer.")
}

func (q *toolRequest) report(last events.ToolReport, text string) {
	if q.reported {
		return
	}
	q.reported, last.Item = true, q.item
	s := q.step
	s.send(events.Delta{Kind: events.KindTool, Text: text, Tool: &events.ToolReport{Item: q.item}})
	s.send(events.Delta{Kind: events.KindTool, Tool: &last})
	s.requests = slices.DeleteFunc(s.requests, func(other *toolRequest) bool { return other == q })
	s.closeIfReported()
}
