package api

import (
	"net/http"

	"respool/api/internal/wire"
)

// countTokens serves a dialect's route for counting. Object is what its reply calls itself, if anything.
func (a *API) countTokens(parse func([]byte) (*wire.Call, error), object string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		call, _, err := readCall(w, r, parse, false)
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
		wire.WriteJSON(w, http.StatusOK, struct {
			Object      string `json:"object,omitzero"`
			InputTokens int    `json:"input_tokens"`
		}{object, tokens})
		return nil
	}
}
