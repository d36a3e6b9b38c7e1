package gpu

import (
	"context"
	"net/http"
	"slices"

	"respool/events"
	"respool/internal/chatstream"
	"respool/internal/foldversion"
	"respool/projector/rawformat"
)

// A plan is the HTTP request that generates a prompt's answer.
type plan struct {
	path string
	body []byte
	// header has any headers that only this request needs.
	header http.Header
	// raw is set if the text that comes back is in a raw format.
	raw *events.Raw
}

func (g generation) plan(ctx context.Context, prompt *events.Prompt) (plan, error) {
	chat := g.newChatRequest(prompt)
	if g.kind.cutsPromptSilently {
		if err := g.refuseSilentCut(ctx, chat); err != nil {
			return plan{}, err
		}
	}
	if !g.wantsRaw(prompt, chat) {
		return g.planChat(prompt, chat, nil), nil
	}
	raw := new(chatstream.GuessRaw(g.format, prompt))
	if g.kind.raw.viaCompletions {
		completion, err := g.planCompletion(ctx, chat, prompt, raw)
		// A 404 comes from a proxy that passes on only the chat route, which is then used.
		if statusOf(err) != http.StatusNotFound {
			return completion, err
		}
	}
	if !prompt.Request.Constrained() {
		chat.askForRaw(g.format)
		g.lookForOpenThought(ctx, prompt, raw)
	}
	return g.planChat(prompt, chat, raw), nil
}

// lookForOpenThought corrects a guess at where raw text starts, if the engine shows that its template opens a thought.
func (g generation) lookForOpenThought(ctx context.Context, prompt *events.Prompt, raw *events.Raw) {
	// A parser that goes on from earlier text needs no start.
	isKnown := raw.Continued || prompt.Resume != nil || raw.InThought && !raw.Unsure
	if isKnown || !g.kind.tokenizer.showsChatPrompt || !chatstream.ThoughtStartVaries(g.format) {
		return
	}
	shown, err := g.show(ctx, prompt)
	if err == nil && rawformat.StartAfter(g.format, shown.text) == rawformat.StartThought {
		raw.InThought, raw.Unsure = true, false
	}
}

// wantsRaw reports whether respool, and not the engine, is to parse the model's text.
func (g generation) wantsRaw(prompt *events.Prompt, chat *chatRequest) bool {
	if g.format == "" {
		return false
	}
	// An answer that the engine began to parse goes on that way.
	if prompt.Resume != nil && prompt.Resume.Format == "" {
		return false
	}
	if g.kind.raw.viaCompletions {
		// A grammar and an image both need the chat route.
		hasImages := slices.ContainsFunc(chat.Messages, func(m message) bool { return m.Content.parts != nil })
		return !prompt.Request.Constrained() && !hasImages
	}
	return true
}

// planChat uses the chat route.
func (g generation) planChat(prompt *events.Prompt, chat *chatRequest, raw *events.Raw) plan {
	chat.addResume(prompt)
	chat.ReturnTokenIDs = g.kind.tokenizer.streamsIDs && rulesOf(prompt).ContinuesAnyOutput
	return plan{path: "/v1/chat/completions", body: chat.encode(), header: g.cacheHeader(prompt), raw: raw}
}

// addResume prefills the text that the prompt resumes from, if it has any.
func (c *chatRequest) addResume(prompt *events.Prompt) {
	resume := prompt.Resume
	if resume == nil {
		return
	}
	if !prompt.Continue {
		c.Messages = append(c.Messages, message{Role: roleAssistant})
	}
	c.prefill(resume.Reasoning, resume.Text)
}

// rulesOf returns the rules of the prompt's fold version. A version that this worker lacks has all that its newest has.
func rulesOf(prompt *events.Prompt) *foldversion.Rules {
	rules, _ := foldversion.RulesOf(min(max(prompt.FoldVersion, foldversion.First), foldversion.Newest))
	return rules
}

// askForRaw keeps the tools in the prompt and turns the engine's parsers off,
// as far as its chat route allows.
func (c *chatRequest) askForRaw(format string) {
	facts := c.kind.raw
	if slices.Contains(facts.alwaysParses, format) {
		return
	}
	c.parserSwitches = facts.switches
	if facts.choiceNoneKeepsTools && len(c.Tools) > 0 {
		c.ToolChoice = toolChoice{mode: events.ChooseNone}
	}
}

// planCompletion has the engine render the prompt and complete it as bare
// text. Only that route keeps the control tokens that a format is made of.
func (g generation) planCompletion(ctx context.Context, chat *chatRequest, prompt *events.Prompt, raw *events.Raw) (plan, error) {
	text, err := g.render(ctx, chat)
	if err != nil {
		return plan{}, err
	}
	if !raw.Continued {
		raw.InThought = rawformat.StartAfter(raw.Format, text) == rawformat.StartThought
		raw.Unsure = false
	}
	if prompt.Resume != nil {
		text += prompt.Resume.Text
	}
	request := struct {
		sampling
		Prompt    string   `json:"prompt"`
		Logprobs  *int     `json:"logprobs,omitzero"`
		Preserved []string `json:"preserved_tokens"`
	}{chat.sampling, text, chat.TopLogprobs, rawformat.Markers(raw.Format)}
	return plan{path: "/v1/completions", body: withExtras(request, chat.extras), raw: raw}, nil
}
