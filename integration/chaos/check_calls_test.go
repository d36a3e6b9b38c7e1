package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/testkit/mcpserver"
)

// The ways in which an MCP call can break its rule.
var (
	errCalledTwice = errors.New("a call with effects ran more than once")
	errSaysTooMuch = errors.New("a call's item says more than is known")
)

// A callTally counts the MCP calls of the responses that passed the check.
type callTally struct {
	// Ran ones reached their tool, and Repeated ones did so more than once, which was safe.
	Ran, Repeated int
	// Unknown ones have effects, and an item which says that their outcome is unknown.
	Unknown int
	// LostExecutors and BrokenConnections count what interrupted calls.
	LostExecutors, BrokenConnections int
}

func (sum *callTally) add(r *record) {
	for _, call := range r.prompt.calls() {
		runs := r.runs[call.arguments]
		if runs > 0 {
			sum.Ran++
		}
		if runs > 1 {
			sum.Repeated++
		}
	}
	if r.hasUnknownEffect() {
		sum.Unknown++
	}
	lost, broken := r.interruptionsOfCalls()
	sum.LostExecutors += lost
	sum.BrokenConnections += broken
}

// itemOf returns nil if the response ended before it had the whole call.
func (r *record) itemOf(call mcpCall) *events.Item {
	output := r.resource.Output
	at := slices.IndexFunc(output, func(item events.Item) bool { return item.Type == events.MCPCall && item.Arguments == call.arguments })
	if at < 0 {
		return nil
	}
	return &output[at]
}

// checkCalls compares each call's item with what the server has counted.
func (r *record) checkCalls() error {
	for _, call := range r.prompt.calls() {
		item, runs := r.itemOf(call), r.runs[call.arguments]
		if call.tool == mcpserver.Send && runs > 1 {
			return fmt.Errorf("%w: %s ran %d times", errCalledTwice, call.arguments, runs)
		}
		if !isBorneOut(item, runs) {
			return fmt.Errorf("%w: %s ran %d times, and its item is %s", errSaysTooMuch, call.arguments, runs, events.JSON(item))
		}
	}
	return nil
}

// isBorneOut accepts no failed item, because no tool here fails, and no fault lasts for all of a call's tries.
func isBorneOut(item *events.Item, runs int) bool {
	switch {
	case item == nil || item.WasNotMade():
		return runs == 0
	case item.Status == events.Completed:
		for run := 1; run <= runs; run++ {
			if item.Output != nil && item.Output.Text == resultOf(item.Arguments, run) {
				return true
			}
		}
		return false
	}
	return saysUnknown(item)
}

func saysUnknown(item *events.Item) bool {
	return item.Status == events.Incomplete && item.MCP.Error != nil && strings.HasPrefix(item.MCP.Error.Message, events.MessageOutcomeUnknown)
}

func (r *record) hasUnknownEffect() bool {
	return slices.ContainsFunc(r.resource.Output, func(item events.Item) bool { return item.Name == mcpserver.Send && saysUnknown(&item) })
}

// interruptionsOfCalls counts the executors that were lost, and the connections to the server that broke.
func (r *record) interruptionsOfCalls() (lost, broken int) {
	byExecutor := false
	for _, delta := range r.deltas {
		switch {
		case delta.Kind == events.KindStart:
			byExecutor = delta.Start.IsExecutor
		case delta.Kind == events.KindLost && byExecutor:
			lost++
		case delta.Kind == events.KindTool && delta.Tool.Outcome == events.ToolBroken:
			broken++
		}
	}
	return lost, broken
}

// failedForUnknownEffect reports whether the response has failed as it must when a call with effects is interrupted.
func (r *record) failedForUnknownEffect() bool {
	lost, broken := r.interruptionsOfCalls()
	return r.resource.Status == events.Failed && r.hasUnknownEffect() && lost+broken > 0
}
