package fold

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"respool/events"
)

// This file folds an executor's attempt. The executor begins its tasks only once its start is
// committed. So a call without a start was not made, and one with a start and no report may have been.

// maxFailures is how many tries a listing or a call gets while its server gives no answer.
const maxFailures = 4

// startTools shows the queued items that are new, and settles those that need no executor.
func (f *Fold) startTools() {
	l := &f.steps.tools
	for _, it := range slices.Clone(l.queue) {
		if it.id == "" {
			f.out.showHosted(it)
		}
		if ending := it.hosted.foregone; ending != nil {
			it.hosted.view.Output, it.hosted.view.MCP.Error = ending.Output, ending.MCP.Error
			f.out.settle(it, ending.Status)
			l.remove(it)
		}
	}
}

func (f *Fold) applyToTools(d *events.Delta) {
	switch d.Kind {
	case events.KindTool:
		f.applyReport(d.Tool, d.Text)
	case events.KindError:
		f.run.closed = events.CloseReleased // an executor sends an error only in place of beginning
		f.abandon(d.Problem.Message)
	case events.KindClose:
		f.run.closed = d.Text
		f.endAttempt()
	case events.KindLost:
		f.endAttempt()
	}
}

func (f *Fold) applyReport(report *events.ToolReport, text string) {
	l := &f.steps.tools
	at := slices.IndexFunc(l.tasks, func(it *item) bool { return it.index == report.Item })
	if at < 0 {
		return
	}
	it := l.tasks[at]
	it.hosted.report.WriteString(text)
	if report.Outcome == "" {
		return
	}
	l.tasks = slices.Delete(l.tasks, at, at+1)
	text = it.hosted.report.String()
	it.hosted.report.Reset()
	cause := events.MCPError{Type: cmp.Or(report.ErrorType, events.MCPProtocolError), Code: report.ErrorCode, Message: text}
	switch {
	case report.Outcome == events.ToolAnswered && report.ErrorType == "":
		f.takeResult(it, text)
	case report.Outcome == events.ToolAnswered:
		f.out.settleWithError(it, events.Failed, cause)
	default:
		it.hosted.mayHaveRun = it.hosted.mayHaveRun || report.Outcome != events.ToolUnsent
		it.hosted.failures++
		f.settleUnlessRetried(it, cause, mayFareBetter(report) && it.hosted.failures < maxFailures)
	}
	if it.hosted.isSettled() {
		l.remove(it)
	}
}

// mayFareBetter reports whether another try could get an answer. It would have the same credentials, and the same time.
func mayFareBetter(report *events.ToolReport) bool {
	const unauthorized, forbidden = 401, 403
	isDenied := report.ErrorType == events.MCPHTTPError && (report.ErrorCode == unauthorized || report.ErrorCode == forbidden)
	return !isDenied && report.Outcome != events.ToolUnanswered
}

func (f *Fold) takeResult(it *item, text string) {
	h := it.hosted
	if h.view.Type == events.MCPCall {
		h.view.Output = &events.CallOutput{Text: text}
		f.out.settle(it, events.Completed)
		return
	}
	var tools []events.MCPTool
	if json.Unmarshal([]byte(text), &tools) != nil {
		f.out.settleWithError(it, events.Failed, noAnswer("The list of tools cannot be read."))
		return
	}
	h.view.MCP.Tools, f.steps.tools.lists[h.server.Label] = tools, tools
	f.out.settle(it, events.Completed)
}

// settleUnlessRetried follows a try that got no answer. Only work that is safe to repeat stays in the queue.
func (f *Fold) settleUnlessRetried(it *item, cause events.MCPError, hasTriesLeft bool) {
	h := it.hosted
	mayHaveEffects := h.mayHaveRun && h.tool != nil && !h.tool.IsReadOnly()
	switch {
	case mayHaveEffects && !h.tool.IsRepeatable():
		cause.Message = events.MessageOutcomeUnknown + " " + cause.Message
		f.out.settleWithError(it, events.Incomplete, cause)
	case hasTriesLeft:
	case mayHaveEffects:
		cause.Message += " The call may have taken effect, and is safe to repeat."
		f.out.settleWithError(it, events.Failed, cause)
	default:
		f.out.settleWithError(it, events.Failed, cause)
	}
}

// endToolAttempt ends an executor's attempt. Then the same step is tried again, the next begins, or the response ends.
func (f *Fold) endToolAttempt() {
	l, e := &f.steps.tools, &f.run.Evidence
	isEndedFromOutside := e.Cancelled || e.Abandoned || e.ClientInterrupted
	if f.state.Running && f.run.closed != events.CloseReleased {
		for _, it := range l.tasks {
			it.hosted.mayHaveRun = true
			if !isEndedFromOutside {
				f.noteLoss(it)
			}
		}
	}
	e.UsedTools = true
	e.ToolsToRetry = len(l.tasks) > 0 && f.run.closed == events.CloseReleased || slices.ContainsFunc(l.queue, wasTried)
	if l.fault != nil && !isEndedFromOutside {
		e.ListingFailed = l.fault.hosted.view.Type == events.MCPList
		e.OutcomeUnknown = !e.ListingFailed
		f.run.fault = faultMessage(l.fault)
	}

	f.verdict = Decide(*e)
	switch {
	case f.verdict.Interrupted:
		f.retryTools()
	case f.verdict.Status == events.Completed:
		f.goOn()
	default:
		f.endResponse(f.steps.usage)
	}
}

func wasTried(it *item) bool { return it.hosted.failures+it.hosted.losses > 0 }

func (f *Fold) noteLoss(it *item) {
	it.hosted.report.Reset()
	it.hosted.losses++
	f.settleUnlessRetried(it, noAnswer("The process that was waiting for the server was lost."), it.hosted.losses < f.rules.MaxLostWorkers)
	if it.hosted.isSettled() {
		f.steps.tools.remove(it)
	}
}

// retryTools makes the response wait for another executor. Each item counts its own tries, so the policy only spaces them.
func (f *Fold) retryTools() {
	how := noProgress
	switch f.run.closed {
	case events.CloseReleased:
		how = handedBack
	case "":
		how = workerLost
	}
	f.earlier.retries = f.earlier.retries.after(how)
	f.run = run{}
	f.state = State{Attempt: f.state.Attempt + 1}
	f.planStep()
}

func faultMessage(it *item) string {
	view := &it.hosted.view
	if view.Type == events.MCPList {
		cause := strings.TrimSuffix(view.MCP.Error.Message, ".")
		return fmt.Sprintf("The tools of the MCP server %q could not be listed: %.500s.", view.MCP.Server, cause)
	}
	return fmt.Sprintf("The outcome of the call %s, of the tool %+.80q on the MCP server %q, is unknown. "+
		"It was interrupted and may have taken effect, so it was not made again.", it.id, view.Name, view.MCP.Server)
}
