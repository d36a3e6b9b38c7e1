package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"respool/events"
)

// Count asks the engine's tokenizer how long a prompt is. It never estimates.
func (e *Engine) Count(ctx context.Context, model events.Model, prompt *events.Prompt) events.Count {
	tokens, err := e.count(ctx, model, newChatRequest(model, e.format(model), e.fit(ctx, model, prompt)))
	failure, answered := errors.AsType[*statusError](err)
	switch {
	case err == nil:
		return events.Count{Tokens: tokens}
	case !answered:
		return events.Count{Problem: &events.Problem{Status: http.StatusServiceUnavailable, Code: events.CodeServerError, Message: "The engine did not answer."}}
	case failure.status == http.StatusNotFound || failure.status == http.StatusMethodNotAllowed || failure.status == http.StatusNotImplemented:
		return events.Count{Problem: events.Unsupported("model", fmt.Sprintf("The engine behind model %q cannot count tokens.", prompt.Request.Model))}
	}
	problem := failure.delta().Problem
	problem.Status = events.StatusOfCode(problem.Code)
	return events.Count{Problem: problem}
}

func (e *Engine) count(ctx context.Context, model events.Model, chat *chatRequest) (int, error) {
	path := "/tokenize"
	body := events.JSON(struct {
		Model string `json:"model"`
		conversation
	}{model.SourceName(), chat.conversation})
	switch model.Engine {
	case sgLang:
		path = "/v1/tokenize"
	case llamaCpp:
		chat.Logprobs, chat.TopLogprobs = false, nil
		text, err := e.render(ctx, chat)
		if err != nil {
			return 0, err
		}
		body = events.JSON(struct {
			Content    string `json:"content"`
			AddSpecial bool   `json:"add_special"`
		}{text, true})
	}
	var reply struct {
		Count  int               `json:"count"`
		Tokens []json.RawMessage `json:"tokens"`
	}
	if err := e.call(ctx, path, body, &reply); err != nil {
		return 0, err
	}
	tokens := max(reply.Count, len(reply.Tokens))
	if tokens == 0 {
		// A tokenizer that knows nothing of messages finds no text in the request.
		return 0, &statusError{status: http.StatusNotImplemented}
	}
	return tokens, nil
}
