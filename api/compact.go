package api

import (
	"net/http"

	"respool/api/internal/responses"
)

// compact serves the route that summarises a history.
func (a *API) compact() handler {
	create := a.create(responses.CompactDialect(), false)
	return func(w http.ResponseWriter, r *http.Request) error {
		// A repeat could not return the user's messages, which no log has. Compacting twice does no harm.
		r.Header.Del("Idempotency-Key")
		return create(w, r)
	}
}
