package api

import (
	"net/http"

	"respool/api/internal/dialect"
)

// countTokens serves a dialect's route for counting. object is the reply's field of that name, if it has one.
func (a *API) countTokens(parse parser, object string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		call, _, err := readCall(w, r, parse)
		if err != nil {
			return err
		}
		prepared, err := a.prepare(r, call)
		if err != nil {
			return err
		}
		tokens, err := a.gateway.Count(r.Context(), prepared)
		if err != nil {
			return err
		}
		dialect.WriteJSON(w, http.StatusOK, struct {
			Object      string `json:"object,omitzero"`
			InputTokens int    `json:"input_tokens"`
		}{object, tokens})
		return nil
	}
}
