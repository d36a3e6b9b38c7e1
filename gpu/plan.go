package gpu

import (
	"context"
	"net/http"
	"slices"

	"respool/events"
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
	chat := newChatRequest(model, e.format(model), prompt)
	var raw *events.Raw
	// An answer that was begun engine-parsed goes on that way.
	if format := e.format(model); format != "" && (prompt.Resume == nil || prompt.Resume.Format != "") {
		raw = new(GuessRaw(format, prompt))
		// A grammar and an image both need the engine's own chat route.
		constrained := prompt.Request.Constrained()
		images := slices.ContainsFunc(chat.Messages, func(m message) bool { return m.Content.parts != nil })
		if model.Engine == llamaCpp && (constrained || images) {
			raw = nil
		} else if model.Engine == llamaCpp {
			// A proxy in front may pass on only the chat route.
			if p, err := e.planCompletion(ctx, chat, prompt, raw); statusOf(err) != http.StatusNotFound {
				return p, err
			}
		}
		if raw != nil && !constrained {
			chat.askForRaw(model.Engine, format)
		}
	}
	if resume := prompt.Resume; resume != nil {
		if !prompt.Continue {
			chat.Messages = append(chat.Messages, message{Role: "assistant"})
		}
		chat.prefill(model.Engine, resume.Reasoning, resume.Text)
	}
	return plan{path: "/v1/chat/completions", body: chat.encode(model.Engine), raw: raw}, nil
}

// GuessRaw says where a prompt leaves the model, for when its rendered text
// cannot be seen.
func GuessRaw(format string, prompt *events.Prompt) events.Raw {
	var last events.Item
	if len(prompt.Items) > 0 {
		last = prompt.Items[len(prompt.Items)-1]
	}
	if prompt.Continue {
		return events.Raw{Format: format, Continued: true, InThought: last.Type == events.Reasoning}
	}
	// A grammar for the answer leaves no room for a thought's closing tag.
	thinking := thinks(&prompt.Request, format) && !prompt.Request.Format.IsJSON()
	start := rawformat.DefaultStart(format, thinking, last.Type.IsOutput())
	return events.Raw{Format: format, InThought: start == rawformat.StartThought}
}

// alwaysThinks is the format whose models think unless they are told otherwise,
// and some of them even then.
const alwaysThinks = "deepseek-r1"

// effort does not switch thinking off on a guess where that may not hold, since
// the thought would then be taken for the answer.
func effort(r *events.Request, format string) string {
	if r.EffortImplied && format == alwaysThinks {
		return ""
	}
	return r.ReasoningEffort
}

func thinks(r *events.Request, format string) bool {
	var c chatRequest
	c.setExtras(r, "")
	c.setEffort(effort(r, format), "")
	// DeepSeek's templates and the others' name the switch differently.
	for _, name := range []string{"thinking", "enable_thinking"} {
		if value := c.TemplateKwargs[name]; isSet(value) {
			return string(value) != "false"
		}
	}
	return format == alwaysThinks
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
		c.ToolChoice, c.ReasoningFormat = unparsed, "none"
	case engine == vLLM && format != "harmony": // it parses Harmony whatever it is asked
		c.ToolChoice, c.SkipSpecialTokens, c.SpacesBetweenTokens = unparsed, new(false), new(false)
	case engine == sgLang: // here "none" would take the tools out of the prompt
		c.SeparateReasoning, c.SkipSpecialTokens = new(false), new(false)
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

// render gives the text that llama-server makes of a chat request.
func (e *Engine) render(ctx context.Context, chat *chatRequest) (string, error) {
	var rendered struct {
		Prompt string `json:"prompt"`
	}
	err := e.call(ctx, "/apply-template", chat.encode(llamaCpp), &rendered)
	return rendered.Prompt, err
}
