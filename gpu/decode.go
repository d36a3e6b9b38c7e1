package gpu

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"respool/events"
	"respool/internal/chatstream"
)

// Decode asks the engine's tokenizer for the text of token ids. It sends all of them
// in one request, so that a character whose bytes are in several tokens comes back whole.
func (e *Engine) Decode(ctx context.Context, model events.Model, ids []int) events.Decoded {
	text, err := e.newGeneration(model, nil).detokenize(ctx, ids)
	if err != nil {
		return events.Decoded{Problem: decodeProblem(err, model.Name)}
	}
	return events.Decoded{Text: text, Format: e.Format(model)}
}

// decodeProblem returns what a client is told of ids that were not decoded.
func decodeProblem(err error, model string) *events.Problem {
	failure, answered := errors.AsType[*chatstream.StatusError](err)
	if !answered || failure.Status == http.StatusServiceUnavailable {
		return &events.Problem{Status: http.StatusServiceUnavailable, Code: events.CodeServerError, Message: "The engine did not answer."}
	}
	switch failure.Status {
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return events.Unsupported("model", fmt.Sprintf("The engine behind model %q cannot decode token ids.", model))
	}
	// llama-server answers an id outside its vocabulary with a 500, so any other status may be the caller's mistake.
	message := fmt.Sprintf("The engine could not decode the token ids; check that they are those of model %q. It said: %s",
		model, failure.Delta().Problem.Message)
	return events.Invalid("token_ids", message)
}
