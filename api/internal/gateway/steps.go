package gateway

import (
	"context"

	"respool/api/internal/request"
	"respool/events"
)

// planSteps tells a request what its history means for its tools and its compaction.
// It returns the history without the items of either, which no worker knows.
func (g *Gateway) planSteps(ctx context.Context, p *Prepared, call *request.Call, given []events.Item) ([]events.Item, error) {
	r := &p.Prompt.Request
	if r.WarmUp {
		r.Compaction = nil
	}
	items, err := g.expandCompaction(ctx, p, given)
	if err != nil {
		return nil, err
	}
	if err := g.restoreResults(ctx, p, items); err != nil {
		return nil, err
	}
	if err := g.planCompaction(ctx, p, call, given, items); err != nil {
		return nil, err
	}
	approvals := readApprovals(items)
	approved, err := approvals.due(p.input)
	if err != nil {
		return nil, err
	}
	if callsNoTool(r) && len(approved) > 0 {
		return nil, events.Invalid("input", "The input approves a call, which a warm-up or a compaction cannot make. Create a response first.")
	}
	if err := g.claimApproved(ctx, p, approved); err != nil {
		return nil, err
	}
	if r.MCP != nil {
		r.MCP.Lists = knownLists(r, items)
	}
	return withoutMCPItems(items, approvals), nil
}

// callsNoTool reports whether the request is for something other than an answer.
func callsNoTool(r *events.Request) bool { return r.WarmUp || onlyCompacts(r) }

func onlyCompacts(r *events.Request) bool { return r.Compaction != nil && r.Compaction.Only }
