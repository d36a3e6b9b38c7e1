package gpu

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"respool/events"
	"respool/internal/chatstream"
)

// Count asks the engine's tokenizer how long a prompt is. It never estimates.
func (e *Engine) Count(ctx context.Context, model events.Model, prompt *events.Prompt) events.Count {
	g := e.newGeneration(e.loaded(ctx, model), nil)
	tokens, err := g.count(ctx, g.fit(ctx, prompt))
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

// count makes the concessions that a generation would, so that both have the same prompt.
func (g generation) count(ctx context.Context, prompt *events.Prompt) (int, error) {
	for {
		tokenized, err := g.tokenize(ctx, g.newChatRequest(prompt), "")
		failure, answered := errors.AsType[*chatstream.StatusError](err)
		if !answered {
			return tokenized.count, err
		}
		next, found := g.concede(prompt, failure.Delta().Problem)
		if !found {
			return 0, err
		}
		g = next
	}
}
