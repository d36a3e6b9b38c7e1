package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"respool/events"
	"respool/internal/chatstream"
)

// Count asks the engine's tokenizer how long a prompt is. It never estimates.
func (e *Engine) Count(ctx context.Context, model events.Model, prompt *events.Prompt) events.Count {
	chat := newChatRequest(model, e.format(model), e.fit(ctx, model, prompt))
	tokens, err := e.count(ctx, model, chat)
	if err != nil {
		return events.Count{Problem: countProblem(err, prompt.Request.Model)}
	}
	return events.Count{Tokens: tokens}
}

// countProblem returns what a client is told of a count that failed.
func countProblem(err error, model string) *events.Problem {
	failure, answered := errors.AsType[*chatstream.StatusError](err)
	if !answered {
		return &events.Problem{Status: http.StatusServiceUnavailable, Code: events.CodeServerError, Message: "The engine did not answer."}
	}
	switch failure.Status {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return events.Unsupported("model", fmt.Sprintf("The engine behind model %q cannot count tokens.", model))
	}
	problem := failure.Delta().Problem
	problem.Status = events.StatusOfCode(problem.Code)
	return problem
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
		return 0, &chatstream.StatusError{Status: http.StatusNotImplemented}
	}
	return tokens, nil
}
