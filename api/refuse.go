package api

import (
	"io"
	"net/http"
	"time"

	"respool/api/internal/dialect"
	"respool/api/internal/memory"
	"respool/api/internal/request"
)

// discardFor is the longest that the body of a refused request is read.
const discardFor = 10 * time.Second

// refuseAsBusy sends the 429 for a request that got no memory, and then discards what is left of its body.
// Many clients send a whole body before they read, and would see a reset connection instead of the reply.
func (a *API) refuseAsBusy(w http.ResponseWriter, r *http.Request) {
	account := memory.Of(w)
	account.Close()
	// The controller's calls fail only if the client has gone, or on a test recorder.
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Retry-After", "1")
	w.Header().Set("Connection", "close")
	dialect.WriteJSON(w, http.StatusTooManyRequests, a.dialectOf(r).Wrap(memory.Busy()))
	_ = control.Flush()
	_ = control.SetReadDeadline(time.Now().Add(discardFor))
	_, _ = io.CopyN(io.Discard, r.Body, request.MaxBody)
}
