package gpu

import (
	"cmp"
	"context"
	"net/http"

	"respool/events"
	"respool/internal/chatstream"
)

// A tokenizedPrompt is what an engine's tokenizer made of a chat request.
type tokenizedPrompt struct {
	count int
	// ids is empty if the engine only counts.
	ids []int
	// text is the rendered prompt, if the engine had to render it first.
	text string
}

// tokenize asks the engine for the tokens of a chat request's prompt. An engine
// that renders the prompt first has rawSuffix appended to that text.
func (g generation) tokenize(ctx context.Context, chat *chatRequest, rawSuffix string) (tokenizedPrompt, error) {
	var text string
	var body []byte
	if g.kind.tokenizer.takesOnlyText {
		rendered, err := g.render(ctx, chat)
		if err != nil {
			return tokenizedPrompt{}, err
		}
		text = rendered + rawSuffix
		body = events.JSON(struct {
			Model      string `json:"model"`
			Content    string `json:"content"`
			AddSpecial bool   `json:"add_special"`
		}{chat.Model, text, true})
	} else {
		messages := chat.sentConversation()
		if g.kind.tokenizer.refusesGenerationFlag {
			messages.AddGenerationPrompt = nil
		}
		body = events.JSON(struct {
			Model string `json:"model"`
			conversation
		}{chat.Model, messages})
	}

	var reply struct {
		Count int   `json:"count"`
		IDs   []int `json:"tokens"`
	}
	if err := g.engine.call(ctx, g.kind.tokenizer.routePrefix+"/tokenize", body, &reply); err != nil {
		return tokenizedPrompt{}, err
	}
	count := max(reply.Count, len(reply.IDs))
	if count == 0 {
		// A tokenizer that knows nothing of messages finds no text in the request.
		return tokenizedPrompt{}, &chatstream.StatusError{Status: http.StatusNotImplemented}
	}
	return tokenizedPrompt{count: count, ids: reply.IDs, text: text}, nil
}

// render returns the text that the engine's chat template makes of a chat request.
func (g generation) render(ctx context.Context, chat *chatRequest) (string, error) {
	// Logprobs do not change the text, and the engine refuses them beside tools.
	request := *chat
	request.Logprobs, request.TopLogprobs = false, nil
	var rendered struct {
		Prompt string `json:"prompt"`
	}
	err := g.engine.call(ctx, "/apply-template", request.encode(), &rendered)
	return rendered.Prompt, err
}

// detokenize returns the text of token ids, special tokens included.
func (g generation) detokenize(ctx context.Context, ids []int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, g.engine.config.Timeout)
	defer cancel()
	request := struct {
		Model       string `json:"model"`
		IDs         []int  `json:"tokens"`
		SkipSpecial bool   `json:"skip_special_tokens"`
	}{Model: g.model.SourceName(), IDs: ids}
	// The text is vLLM's "prompt", SGLang's "text" and llama-server's "content".
	var reply struct{ Prompt, Text, Content string }
	err := g.engine.call(ctx, g.kind.tokenizer.routePrefix+"/detokenize", events.JSON(request), &reply)
	return cmp.Or(reply.Prompt, reply.Text, reply.Content), err
}
