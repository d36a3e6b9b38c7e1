package gateway

import (
	"context"
	"fmt"
	"net/http"

	"respool/events"
	"respool/store"
)

// maxApproved bounds the queries and the items of one request's approvals.
const maxApproved = 1024

// approvals is what a history says of its requests for approval.
type approvals struct {
	items []events.Item
	// inOrder has each request's id once.
	inOrder []string
	byID    map[string]*approval
	// lastMessage and lastAnswer are the indexes of the history's last message, and of the last one that the model wrote.
	lastMessage, lastAnswer int
}

// An approval has indexes into the history. They are -1 if there is no such item.
type approval struct {
	request, answer int
	// lastCall is the last call under this approval, and isMade says that some such call may have been made.
	lastCall int
	isMade   bool
}

func readApprovals(items []events.Item) *approvals {
	all := &approvals{items: items, byID: map[string]*approval{}, lastMessage: -1, lastAnswer: -1}
	for i, item := range items {
		switch {
		case item.Type == events.Message:
			all.lastMessage = i
			if item.Role == events.Assistant {
				all.lastAnswer = i
			}
		case item.Type == events.MCPApprovalRequest && all.byID[item.ID] == nil:
			// The first counts, so that a copy in the input cannot change what was asked.
			all.byID[item.ID] = &approval{request: i, answer: -1, lastCall: -1}
			all.inOrder = append(all.inOrder, item.ID)
		case item.MCP == nil || all.byID[item.MCP.RequestID] == nil:
		case item.Type == events.MCPApprovalResponse:
			all.byID[item.MCP.RequestID].answer = i
		case item.Type == events.MCPCall:
			a := all.byID[item.MCP.RequestID]
			a.lastCall, a.isMade = i, a.isMade || !item.WasNotMade()
		}
	}
	return all
}

// refusalAt returns what the model is told of the request at this index, or nothing if a call's own item tells it.
func (all *approvals) refusalAt(index int, id string) string {
	switch a := all.byID[id]; {
	case a.request != index || a.lastCall >= 0:
		return ""
	case a.answer < 0:
		return "The call was not made, because the user has not approved it."
	case all.items[a.answer].MCP.Approve:
		return ""
	case all.items[a.answer].MCP.Reason != "":
		return "The call was not made, because the user refused it: " + all.items[a.answer].MCP.Reason
	}
	return "The call was not made, because the user refused it."
}

// due returns the approved calls that are still to be made. input is the request's own.
func (all *approvals) due(input []events.Item) ([]events.ApprovedCall, error) {
	isOwn, compaction := map[string]bool{}, newestCompaction(input)
	for i, item := range input {
		if item.Type != events.MCPApprovalResponse {
			continue
		}
		isOwn[item.MCP.RequestID] = true
		if all.byID[item.MCP.RequestID] == nil && i > compaction {
			param := fmt.Sprintf("input[%d].approval_request_id", i)
			return nil, events.Invalid(param, fmt.Sprintf("No mcp_approval_request before it has the id %.200q. "+
				"Send that item too, or its response as previous_response_id.", item.MCP.RequestID))
		}
	}
	var calls []events.ApprovedCall
	for _, id := range all.inOrder {
		a := all.byID[id]
		// An approval lapses once the conversation has moved on, or a cancelled call would be made in a later turn.
		hasLapsed := a.answer < a.lastCall || a.answer < all.lastAnswer || a.answer < all.lastMessage && !isOwn[id]
		if a.answer < 0 || a.isMade || hasLapsed || !all.items[a.answer].MCP.Approve {
			continue
		}
		asked := all.items[a.request]
		calls = append(calls, events.ApprovedCall{RequestID: id, Server: asked.MCP.Server, Name: asked.Name, Arguments: asked.Arguments})
	}
	return calls, nil
}

// claimApproved gives a request its approved calls. Each gets a claim, or else the outcome of the response that has made it.
func (g *Gateway) claimApproved(ctx context.Context, p *Prepared, calls []events.ApprovedCall) error {
	r := &p.Prompt.Request
	if len(calls) == 0 {
		return nil
	}
	if err := checkApproved(r, calls); err != nil {
		return err
	}
	ids := make([]string, len(calls))
	for i, call := range calls {
		ids[i] = call.RequestID
	}
	latest, err := g.Store.LatestClaims(ctx, p.tenant, ids)
	if err != nil {
		return fmt.Errorf("read the approvals: %w", err)
	}
	claimants, err := g.claimants(ctx, p.tenant, latest)
	if err != nil {
		return err
	}
	for i, claim := range latest {
		if claim.Number > 0 {
			calls[i].Earlier, err = madeCall(claim, claimants[claim.ResponseID])
			if err != nil {
				return err
			}
		}
		if calls[i].Earlier == nil {
			p.claims = append(p.claims, store.Claim{RequestID: claim.RequestID, Number: claim.Number + 1})
		}
	}
	r.MCP.Approved = calls
	return nil
}

func checkApproved(r *events.Request, calls []events.ApprovedCall) error {
	if len(calls) > maxApproved {
		return events.Invalid("input", fmt.Sprintf("A request may approve at most %d calls.", maxApproved))
	}
	if r.MaxToolCalls != nil && len(calls) > *r.MaxToolCalls {
		return events.Invalid("max_tool_calls", fmt.Sprintf("The input approves %d calls, which is more than max_tool_calls.", len(calls)))
	}
	for _, call := range calls {
		if r.MCP.Server(call.Server) == nil {
			return events.Invalid("tools", fmt.Sprintf(
				"The input approves a call of the MCP server %.80q, so the request's tools must have that server again.", call.Server))
		}
	}
	return nil
}

// claimants returns the responses that have made the claims, by id, unless they are deleted or were not stored.
func (g *Gateway) claimants(ctx context.Context, tenant string, claims []store.Claim) (map[string]*store.Turn, error) {
	var ids []string
	for _, claim := range claims {
		if claim.Number > 0 {
			ids = append(ids, claim.ResponseID)
		}
	}
	if ids == nil {
		return nil, nil
	}
	turns, err := g.Store.Turns(ctx, tenant, ids)
	if err != nil {
		return nil, fmt.Errorf("read the responses that have used the approvals: %w", err)
	}
	byID := map[string]*store.Turn{}
	for i := range turns {
		byID[turns[i].ID] = &turns[i]
	}
	return byID, nil
}

// madeCall returns the item of the call that a claim's response has made, or nil if it ended without making it.
func madeCall(claim store.Claim, claimant *store.Turn) (*events.Item, error) {
	switch {
	case claimant == nil:
		return nil, approvalUsed(fmt.Sprintf("The approval of %.200q was used by response %s, which is deleted or not stored. "+
			"The call is not made again.", claim.RequestID, claim.ResponseID))
	case !claimant.Status.Ended():
		return nil, approvalUsed(fmt.Sprintf("The approval of %.200q is being used by response %s. "+
			"Fetch that response, or send the approval again when it has ended.", claim.RequestID, claim.ResponseID))
	}
	for _, item := range claimant.Output {
		if item.Type == events.MCPCall && item.MCP.RequestID == claim.RequestID && !item.WasNotMade() {
			return &item, nil
		}
	}
	return nil, nil
}

func approvalUsed(message string) *events.Problem {
	return &events.Problem{Status: http.StatusConflict, Code: "approval_already_used", Param: "input", Message: message}
}
