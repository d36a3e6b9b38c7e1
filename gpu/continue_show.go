package gpu

import (
	"cmp"
	"context"
	"errors"

	"respool/events"
)

// A shownPrompt is a prompt as the model gets it, after the chat template.
type shownPrompt struct {
	text string
	ids  []int
}

var errCannotShow = errors.New("the engine cannot show a prompt")

// show asks the engine for what it would make of a prompt, with any text to resume from.
func (g generation) show(ctx context.Context, prompt *events.Prompt) (shownPrompt, error) {
	ctx, cancel := context.WithTimeout(ctx, g.engine.config.Timeout)
	defer cancel()
	format := g.engine.format(g.model)
	chat := newChatRequest(g.model, format, prompt)
	if g.model.Engine == llamaCpp {
		return g.showOnLlama(ctx, prompt, chat, wantsRaw(g.model, format, prompt, chat))
	}
	chat.addResume(g.model.Engine, prompt)
	var tokenized struct {
		IDs []int `json:"tokens"`
	}
	request := struct {
		Model string `json:"model"`
		conversation
	}{g.model.SourceName(), chat.conversation}
	if err := g.engine.call(ctx, tokenizerRoute(g.model, "/tokenize"), events.JSON(request), &tokenized); err != nil {
		return shownPrompt{}, err
	}
	if len(tokenized.IDs) == 0 {
		return shownPrompt{}, errCannotShow
	}
	text, err := g.engine.detokenize(ctx, g.model, tokenized.IDs)
	return shownPrompt{text: text, ids: tokenized.IDs}, err
}

func (g generation) showOnLlama(ctx context.Context, prompt *events.Prompt, chat *chatRequest, raw bool) (shownPrompt, error) {
	chat.Logprobs, chat.TopLogprobs = false, nil
	if !raw {
		chat.addResume(g.model.Engine, prompt)
	}
	text, err := g.engine.render(ctx, chat)
	if err != nil {
		return shownPrompt{}, err
	}
	if raw && prompt.Resume != nil {
		text += prompt.Resume.Text
	}
	var tokenized struct {
		IDs []int `json:"tokens"`
	}
	request := struct {
		Model      string `json:"model"`
		Content    string `json:"content"`
		AddSpecial bool   `json:"add_special"`
	}{g.model.SourceName(), text, true}
	err = g.engine.call(ctx, "/tokenize", events.JSON(request), &tokenized)
	return shownPrompt{text: text, ids: tokenized.IDs}, err
}

func tokenizerRoute(model events.Model, route string) string {
	if model.Engine == sgLang {
		return "/v1" + route
	}
	return route
}

// detokenize returns the text of token ids, special tokens included.
func (e *Engine) detokenize(ctx context.Context, model events.Model, ids []int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, e.config.Timeout)
	defer cancel()
	request := struct {
		Model       string `json:"model"`
		IDs         []int  `json:"tokens"`
		SkipSpecial bool   `json:"skip_special_tokens"`
	}{Model: model.SourceName(), IDs: ids}
	// The text is vLLM's "prompt", SGLang's "text" and llama-server's "content".
	var reply struct{ Prompt, Text, Content string }
	err := e.call(ctx, tokenizerRoute(model, "/detokenize"), events.JSON(request), &reply)
	return cmp.Or(reply.Prompt, reply.Text, reply.Content), err
}
