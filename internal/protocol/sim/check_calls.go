package sim

import (
	"fmt"
	"slices"
	"strings"

	"respool/events"
)

// This file has the rules for MCP calls. The first few are checked as things happen, and the rest at the end of an episode.

// checkTasks follows an executor's reading of its tasks. Only the run whose start is the latest committed one may have any.
func (e *episode) checkTasks(reader *run, tasks []events.ToolTask) {
	r := reader.response
	for _, task := range tasks {
		switch c := r.loop.callFor(task); {
		case c == nil || c.isCut || c.after > r.loop.finished:
			e.fail(errUnintended, "%s has the task %s, which is no call of a whole turn", r.id, events.JSON(task))
		case r.owner == nil || r.owner.run != reader:
			e.fail(errUnintended, "%s has the task %s in a run that does not own the attempt", r.id, events.JSON(task))
		case c.settled != nil:
			e.fail(errCalledAgain, "%s has the task %s, whose item is %s already", r.id, events.JSON(task), c.settled.Status)
		}
	}
	if len(tasks) == callsAtOnce {
		e.report.Activity["steps with as many calls as are made at once"]++
	}
}

// checkRunning follows a tool's run.
func (e *episode) checkRunning(r *response, c *call) {
	e.record("the server runs %q of %s", c.arguments, r.id)
	switch {
	case c.tool == nil:
	case len(c.answers) == 1:
		e.report.Activity["calls that ran"]++
	case c.tool == payTool:
		e.fail(errCalledAgain, "%s of %s has effects, and ran twice", c.arguments, r.id)
	default:
		e.report.Activity["calls that ran again, and were safe to"]++
	}
}

// checkPrompt requires that the current turn reads all that is committed before it, and nothing else.
func (e *episode) checkPrompt(r *response, prompt *events.Prompt) {
	l := r.loop
	got := make([]string, len(prompt.Items))
	for i, item := range prompt.Items {
		got[i] = item.Text()
	}
	wantBudget, wantTools := l.budgetAfter(l.finished), 1+len(serverTools)
	if l.current().isSummary {
		e.report.Activity["attempts at a summary"]++
		got = got[:len(got)-1] // the request for a summary
		wantBudget, wantTools = nil, 1
	}
	if want := l.context(); !slices.Equal(got, want) {
		e.fail(errWrongPrompt, "turn %d of %s reads %.80q, and not %.80q", l.finished, r.id, got, want)
	}
	budget := prompt.Request.MaxOutputTokens
	if string(events.JSON(budget)) != string(events.JSON(wantBudget)) || len(prompt.Request.Tools) != wantTools {
		e.fail(errWrongPrompt, "turn %d of %s has %d tools and a budget of %s", l.finished, r.id, len(prompt.Request.Tools), events.JSON(budget))
	}
}

// context returns the text of each item that the current turn must read.
func (l *loop) context() []string {
	texts := []string{question.Text()}
	for _, c := range l.approved {
		texts = append(texts, c.arguments, c.resultForModel())
	}
	for _, t := range l.turns[:l.finished] {
		if t.isSummary {
			texts = []string{events.SummaryPreface + t.whole[len(t.whole)-1].text}
			continue
		}
		for _, it := range t.whole {
			texts = append(texts, it.text)
			if it.kind == events.MCPCall {
				texts = append(texts, l.byArguments[it.text].resultForModel())
			}
		}
	}
	return texts
}

func (c *call) resultForModel() string {
	switch {
	case c.settled != nil && c.settled.Status == events.Completed:
		return c.settled.Output.Text
	case c.settled != nil && c.settled.Status == events.Failed:
		return "Error: " + c.settled.MCP.Error.Message
	}
	return "(no turn may follow a call that has no result)"
}

// checkCalls compares each call's item with what the server did. All requests have arrived by now, even the late ones.
func (o *outcome) checkCalls(activity Counts) error {
	if o.loop == nil {
		return nil
	}
	for _, c := range o.loop.calls {
		isItsItem := func(item events.Item) bool { return item.Type == events.MCPCall && item.Arguments == c.arguments }
		at := slices.IndexFunc(o.final.Output, isItsItem)
		if at < 0 {
			if len(c.answers) > 0 && !c.madeEarlier {
				return fmt.Errorf("%w: %s ran, and has no item", errSaysTooMuch, c.arguments)
			}
			continue
		}
		item := &o.final.Output[at]
		claim, isTrue := c.judge(item)
		if !isTrue {
			return fmt.Errorf("%w: %s ran %d times, and its item is %.400s", errSaysTooMuch, c.arguments, len(c.answers), events.JSON(item))
		}
		activity["calls whose item says "+claim]++
		if claim == saysUnknown && o.final.Status != events.Failed && o.final.Status != events.Cancelled {
			return fmt.Errorf("%w: it is %s, and the outcome of %s is unknown", errMisreported, o.final.Status, c.arguments)
		}
	}
	return nil
}

func (c *call) endedUnknown() bool {
	return c.settled != nil && c.settled.Status == events.Incomplete && !c.settled.WasNotMade()
}

const saysUnknown = "that the outcome is unknown"

// judge returns what an item says of the call, and whether the server bears that out.
func (c *call) judge(item *events.Item) (claim string, isTrue bool) {
	ran, cause := len(c.answers) > 0, item.MCP.Error
	switch {
	case item.Name != c.tool.Name:
		return "another tool's name", false
	case item.Status == events.Completed:
		return "their result", !c.fails && cause == nil && slices.Contains(c.answers, item.Output.Text)
	case cause.Type == events.MCPExecutionError:
		return "the tool's error", c.fails && slices.Contains(c.answers, cause.Message)
	case item.Status == events.Failed:
		warns := strings.Contains(cause.Message, "may have taken effect")
		return "that the server gave no answer", !ran || c.tool == readTool || c.tool == putTool && warns
	case item.WasNotMade():
		return "that they were not made", !ran
	}
	return saysUnknown, strings.HasPrefix(cause.Message, events.MessageOutcomeUnknown)
}
