package fold

import (
	"slices"
	"strings"

	"respool/events"
)

// bytesPerToken estimates the tokens of a tool's result, which no engine has counted yet.
const bytesPerToken = 3

// summaryRequest is the last message of a summarising step.
const summaryRequest = "Stop here, and write a summary of this conversation so far. It will replace the conversation, " +
	"so you must be able to go on from it alone. Include what the user wants and has ruled out, what has been decided, " +
	"what the tools have returned or changed, and what is still to do. Keep names, numbers, paths and identifiers exact. " +
	"Call no tool, and reply with the summary only."

// A modelContext is what the model reads in a later step, beyond the response's prompt.
type modelContext struct {
	// items follow the prompt's, or replace them if isCompacted.
	items       []events.Item
	isCompacted bool
	// itemsRead is how many of the output's items have been considered for items.
	itemsRead int
	// tokens estimates the whole context. It is zero from a compaction to the next generation, so that two never follow each other.
	tokens int
}

// read adds the output's new items, as a chat template has a place for them.
func (c *modelContext) read(out *output) {
	// The last result follows whatever the model wrote after its call, or the prompt would end with a turn of the model's own.
	var lastResult []events.Item
	for _, it := range out.items[c.itemsRead:] {
		view := out.view(it)
		switch view.Type {
		case events.MCPCall:
			pair := view.AsFunctionCall()
			c.items = append(append(c.items, lastResult...), pair[0])
			lastResult = pair[1:]
			c.tokens += len(pair[1].Output.Text) / bytesPerToken
		case events.Message, events.Reasoning:
			view.Encrypted = ""
			for i := range view.Content {
				view.Content[i].Logprobs = nil
			}
			c.items = append(c.items, view)
		}
	}
	c.items = append(c.items, lastResult...)
	c.itemsRead = len(out.items)
}

func (c *modelContext) noteGenerated(usage *events.Usage) {
	if usage.InputTokens > 0 {
		c.tokens = usage.InputTokens
	}
	c.tokens += usage.OutputTokens
}

// isDue reports whether the context is to be summarised before the model goes on.
func (c *modelContext) isDue(compaction *events.Compaction) bool {
	return compaction != nil && (compaction.Only || c.tokens > compaction.Threshold)
}

func (s *steps) summaryStep() *events.Step {
	step := &events.Step{
		Items:         append(slices.Clip(s.context.items), userMessage(summaryRequest)),
		ReplacesItems: s.context.isCompacted,
		ToolChoice:    events.ToolChoice{Mode: events.ChooseNone},
		Summarises:    true,
	}
	// Otherwise the budget is for the answer. A small one would cut every summary.
	if s.base.Compaction.Only {
		step.MaxOutputTokens = s.base.MaxOutputTokens
	}
	return step
}

// summary returns the answer that a summarising step has drafted, or nothing if that broke off in a refusal.
func (f *Fold) summary() string {
	var text strings.Builder
	for _, it := range f.out.drafts {
		switch it.kind {
		case events.KindText:
			text.WriteString(it.text.String())
		case events.KindRefusal:
			return ""
		}
	}
	return strings.TrimSpace(text.String())
}

// compact turns a finished summary into a compaction item, and goes on from that.
func (f *Fold) compact() {
	s, settings := f.steps, f.steps.base.Compaction
	summary := userMessage(events.SummaryPreface + f.summary())
	compacted := &events.Compacted{Standing: settings.Standing, OnRequest: settings.Only}
	isAnswerBegun := s.context.isCompacted || len(s.context.items) > 0
	switch {
	case settings.Question == nil:
		compacted.Messages = []events.Item{summary}
	case settings.QuestionIsLast && !isAnswerBegun:
		compacted.Messages = []events.Item{summary, *settings.Question}
	default:
		compacted.Messages = []events.Item{*settings.Question, summary}
	}

	f.out.closeOpen(events.Completed)
	it := &item{hosted: &hosted{view: events.Item{Type: events.CompactionItem, Encrypted: settings.Cipher.EncryptCompacted(compacted)}}}
	f.out.showHosted(it)
	f.out.settle(it, events.Completed)
	s.context = modelContext{items: compacted.ForModel(), isCompacted: true, itemsRead: len(f.out.items)}
	f.goOn()
}

func userMessage(text string) events.Item {
	return events.Item{
		Type: events.Message, Status: events.Completed, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: text}},
	}
}
