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
	// raw is set if the text that comes back is in a raw format.
	raw *events.Raw
}

func (e *Engine) plan(ctx context.Context, model events.Model, prompt *events.Prompt) (plan, error) {
	format := e.format(model)
	chat := newChatRequest(model, format, prompt)
	if !wantsRaw(model, format, prompt, chat) {
		return planChat(model, prompt, chat, nil), nil
	}
	raw := new(chatstream.GuessRaw(format, prompt))
	if model.Engine == llamaCpp {
		completion, err := e.planCompletion(ctx, chat, prompt, raw)
		// A 404 comes from a proxy that passes on only the chat route, which is then used.
		if statusOf(err) != http.StatusNotFound {
			return completion, err
		}
	}
	if !prompt.Request.Constrained() {
		chat.askForRaw(model.Engine, format)
	}
	return planChat(model, prompt, chat, raw), nil
}

// wantsRaw reports whether respool, and not the engine, is to parse the model's text.
func wantsRaw(model events.Model, format string, prompt *events.Prompt, chat *chatRequest) bool {
	if format == "" {
		return false
	}
	// An answer that the engine began to parse goes on that way.
	if prompt.Resume != nil && prompt.Resume.Format == "" {
		return false
	}
	if model.Engine == llamaCpp {
		// A grammar and an image both need llama-server's own chat route.
		hasImages := slices.ContainsFunc(chat.Messages, func(m message) bool { return m.Content.parts != nil })
		return !prompt.Request.Constrained() && !hasImages
	}
	return true
}

// planChat uses the chat route.
func planChat(model events.Model, prompt *events.Prompt, chat *chatRequest, raw *events.Raw) plan {
	chat.addResume(model.Engine, prompt)
	chat.ReturnTokenIDs = kindOf(model.Engine).tokenIDs && rulesOf(prompt).ContinuesAnyOutput
	return plan{path: "/v1/chat/completions", body: chat.encode(model.Engine), raw: raw}
}

// addResume prefills the text that the prompt resumes from, if it has any.
func (c *chatRequest) addResume(engine string, prompt *events.Prompt) {
	resume := prompt.Resume
	if resume == nil {
		return
	}
	if !prompt.Continue {
		c.Messages = append(c.Messages, message{Role: "assistant"})
	}
	c.prefill(engine, resume.Reasoning, resume.Text)
}

// rulesOf returns the rules of the prompt's fold version. A version that this worker lacks has all that its newest has.
func rulesOf(prompt *events.Prompt) *foldversion.Rules {
	rules, _ := foldversion.RulesOf(min(max(prompt.FoldVersion, foldversion.First), foldversion.Newest))
	return rules
}

// askForRaw keeps the tools in the prompt and turns the engine's parsers off,
// as far as its chat route allows.
func (c *chatRequest) askForRaw(engine, format string) {
	unparsed := toolChoice{}
	if len(c.Tools) > 0 {
		unparsed.mode = events.ChooseNone
	}
	switch {
	case engine == llamaCpp:
		c.ToolChoice = unparsed
		c.ReasoningFormat = "none"
	case engine == vLLM && format != "harmony": // it parses Harmony whatever it is asked
		c.ToolChoice = unparsed
		c.SkipSpecialTokens = new(false)
		c.SpacesBetweenTokens = new(false)
	case engine == sgLang: // here "none" would take the tools out of the prompt
		c.SeparateReasoning = new(false)
		c.SkipSpecialTokens = new(false)
	}
}

// planCompletion has llama-server render the prompt and complete it as bare
// text. Only that route keeps the control tokens that a format is made of.
func (e *Engine) planCompletion(ctx context.Context, chat *chatRequest, prompt *events.Prompt, raw *events.Raw) (plan, error) {
	text, err := e.render(ctx, chat)
	if err != nil {
		return plan{}, err
	}
	if !raw.Continued {
		raw.InThought = rawformat.StartAfter(raw.Format, text) == rawformat.StartThought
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

// render returns the text that llama-server makes of a chat request.
func (e *Engine) render(ctx context.Context, chat *chatRequest) (string, error) {
	var rendered struct {
		Prompt string `json:"prompt"`
	}
	err := e.call(ctx, "/apply-template", chat.encode(llamaCpp), &rendered)
	return rendered.Prompt, err
}
