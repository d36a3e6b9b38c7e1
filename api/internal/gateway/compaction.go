package gateway

import (
	"cmp"
	"context"
	"slices"
	"time"

	"respool/api/internal/request"
	"respool/events"
	"respool/internal/prefix"
)

const (
	// bytesPerToken is low for most text, so that what is kept beside a summary stays within its share of the context.
	bytesPerToken = 3
	// maxUserMessages is how many bytes of the user's messages are kept beside a summary, whatever the context.
	maxUserMessages = 256 << 10
	// countTimeout is how long a request waits for an engine to count its prompt, before an estimate decides.
	countTimeout = 3 * time.Second
)

// newestCompaction returns the index of the last compaction item, or -1.
func newestCompaction(items []events.Item) int {
	at := len(items) - 1
	for at >= 0 && items[at].Type != events.CompactionItem {
		at--
	}
	return at
}

// expandCompaction returns a history with its newest compaction item in place of what came before it.
func (g *Gateway) expandCompaction(ctx context.Context, p *Prepared, items []events.Item) ([]events.Item, error) {
	at := newestCompaction(items)
	if at < 0 {
		return items, nil
	}
	key, err := g.serverKey(ctx)
	if err != nil {
		return nil, err
	}
	compacted, err := events.DecryptCompacted(key, p.tenant, items[at].Encrypted)
	if err != nil {
		return nil, cannotDecrypt("input", err)
	}
	before, after := items[:at], items[at+1:]

	// A client may drop all that comes before the item, or send its instructions afresh.
	ownSettings, ownInstructions := standingItems(before)
	settings, instructions := standingItems(compacted.Standing)
	if ownInstructions != nil {
		instructions = ownInstructions
	}
	var userMessages []events.Item
	isPruned := !slices.ContainsFunc(before, events.Item.FromAssistant)
	if compacted.OnRequest && isPruned {
		userMessages = newestUserMessages(before, userMessageRoom(p.model.Context))
	}
	return slices.Concat(distinct(slices.Concat(settings, ownSettings)), instructions, userMessages, compacted.Messages, after), nil
}

// standingItems returns the items that hold for a whole conversation: those that change tools or settings, and the instructions.
func standingItems(items []events.Item) (settings, instructions []events.Item) {
	for _, item := range items {
		item.ID = ""
		switch {
		case item.Type == events.ConfigurationUpdate:
			settings = append(settings, item)
		case len(item.Tools) > 0:
			settings = append(settings, events.Item{Type: events.AdditionalTools, Role: events.Developer, Tools: item.Tools})
		case item.Type == events.Message && (item.Role == events.System || item.Role == events.Developer):
			instructions = append(instructions, item)
		}
	}
	return settings, distinct(instructions)
}

// distinct keeps only the last of equal items, so that repeated ones do not pile up over many compactions.
func distinct(items []events.Item) (kept []events.Item) {
	seen := map[string]bool{}
	for _, item := range slices.Backward(items) {
		encoded := string(events.JSON(item))
		if !seen[encoded] {
			kept = append(kept, item)
		}
		seen[encoded] = true
	}
	slices.Reverse(kept)
	return kept
}

// userMessageRoom returns how many bytes of the user's messages may stay beside a summary: a quarter of the tokens, if those are known.
func userMessageRoom(tokens int) int {
	return min(cmp.Or(tokens/4*bytesPerToken, maxUserMessages), maxUserMessages)
}

// newestUserMessages returns as many of the user's messages as fit, in order. It passes over one that is too large.
func newestUserMessages(items []events.Item, room int) (messages []events.Item) {
	for _, item := range slices.Backward(items) {
		if size := contentSize(item); isUserMessage(item) && size <= room {
			messages = append(messages, item)
			room -= size
		}
	}
	slices.Reverse(messages)
	return messages
}

func isUserMessage(item events.Item) bool {
	return item.Type == events.Message && item.Role == events.User
}

func contentSize(item events.Item) int {
	size := 1 // even empty messages must be bounded
	for _, part := range item.Content {
		size += len(part.Words()) + len(part.ImageURL)
	}
	return size
}

// planCompaction fills in what the fold needs to compact a history. given is that history before its compaction item was expanded.
func (g *Gateway) planCompaction(ctx context.Context, p *Prepared, call *request.Call, given, items []events.Item) error {
	r := &p.Prompt.Request
	if r.Compaction == nil {
		return nil
	}
	plan := *r.Compaction
	r.Compaction = &plan
	var err error
	plan.Cipher, err = g.newCipher(ctx, p.tenant)
	if err != nil {
		return err
	}
	plan.Standing = slices.Concat(standingItems(items))
	if plan.Only {
		call.UserMessages = newestUserMessages(given, maxUserMessages)
		return nil
	}

	if plan.Threshold == 0 && p.model.Context == 0 {
		return events.Invalid("context_management", "'context_management' needs a compact_threshold, because the model's context is not known.")
	}
	// The rest of the context is for the summary.
	plan.Threshold = cmp.Or(plan.Threshold, p.model.Context*3/4)
	for i, item := range slices.Backward(items) {
		if !isUserMessage(item) || events.IsSummary(item) {
			continue
		}
		if contentSize(item) <= userMessageRoom(plan.Threshold) {
			plan.Question, plan.QuestionIsLast = &item, i == len(items)-1
		}
		break
	}
	return nil
}

// measureContext tells the fold whether the prompt has passed the threshold. An engine counts it unless an estimate leaves no doubt.
func (g *Gateway) measureContext(ctx context.Context, p *Prepared) {
	const greatestError = 4
	plan := p.Prompt.Request.Compaction
	if plan == nil || plan.Only {
		return
	}
	prefixes := prefix.Of(p.tenant, &p.Prompt)
	plan.PromptTokens = prefixes[len(prefixes)-1].Tokens
	if plan.PromptTokens < plan.Threshold/greatestError || plan.PromptTokens/greatestError > plan.Threshold {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	// Not every engine can count, and a background response is accepted while no worker is up.
	if tokens, err := g.Count(ctx, p); err == nil {
		plan.PromptTokens = tokens
	}
}
