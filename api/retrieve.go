package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"

	"respool/api/internal/responses"
	"respool/api/internal/wire"
	"respool/events"
	"respool/replay"
	"respool/store"
)

func responseID(r *http.Request) (string, error) {
	id := chi.URLParam(r, "id")
	if !events.IsResponseID(id) {
		return "", store.ErrNotFound
	}
	return id, nil
}

// retrieval is how a GET asks for a response.
type retrieval struct {
	Stream bool `json:"stream"`
	After  *int `json:"starting_after"`
}

func readRetrieval(w http.ResponseWriter, r *http.Request) (in retrieval, err error) {
	// OpenAI's Go SDK sends stream in the body of a GET.
	body, err := wire.ReadBody(w, r)
	if err == nil && len(body) > 0 {
		err = wire.Open(body, &in).Err()
	}
	if err != nil {
		return in, err
	}
	query := r.URL.Query()
	if text := query.Get("stream"); text != "" {
		if in.Stream, err = strconv.ParseBool(text); err != nil {
			return in, events.Invalid("stream", fmt.Sprintf("'stream' must be true or false, not %.80q.", text))
		}
	}
	// A browser reconnects to the same URL, so its header is the newer cursor.
	if text := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("starting_after")); text != "" {
		after, err := strconv.Atoi(text)
		if in.After = &after; err != nil {
			in.After = new(math.MinInt)
		}
	}
	if in.After != nil && (*in.After < -1 || *in.After >= math.MaxInt32) {
		return in, events.Invalid("starting_after", "'starting_after' and Last-Event-ID must be the sequence number of an event.")
	}
	return in, nil
}

func (a *API) retrieve(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	in, err := readRetrieval(w, r)
	if err != nil {
		return err
	}
	if !in.Stream {
		return a.writeResponse(w, r, id)
	}
	from := *cmp.Or(in.After, new(-1)) + 1
	ctx, cancel := promptly(r)
	defer cancel()
	reader, head, err := a.gateway.Hub.Open(ctx, tenantOf(r), id, from)
	if err != nil {
		return err
	}
	defer reader.Close()
	if head.Ended && from > head.Events {
		return events.Invalid("starting_after", fmt.Sprintf("'starting_after' is %d, but the response ended with event %d.", from-1, head.Events-1))
	}
	d := delivery{api: a, dialect: a.responses, view: responses.Resumed(), readers: []*replay.Reader{reader}, streamed: true, resumable: true}
	// A reader at the head of a live log has nothing to wait for before its headers.
	d.greet, d.spent = from >= head.Events, head.Ended
	return d.run(w, r)
}

func (a *API) writeResponse(w http.ResponseWriter, r *http.Request, id string) error {
	ctx, cancel := promptly(r)
	defer cancel()
	response, err := a.Store.Response(ctx, tenantOf(r), id)
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, response)
	return nil
}

// cancel answers with the response once it has ended, however that was: the
// model may have finished before the cancel was ordered.
func (a *API) cancel(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	ctx, cancel := promptly(r)
	defer cancel()
	reader, head, err := a.gateway.Hub.Open(ctx, tenantOf(r), id, math.MaxInt32)
	if err != nil {
		return err
	}
	defer reader.Close()
	if head.Ended {
		return a.writeResponse(w, r, id)
	}
	if err := a.gateway.Cancel(ctx, tenantOf(r), id, events.CancelRequested); err != nil {
		return err
	}
	// A cursor beyond any log gives no events, and ends when the log does.
	if _, err := reader.Next(ctx, nil); !errors.Is(err, io.EOF) {
		return &events.Problem{
			Status: http.StatusServiceUnavailable, Code: events.CodeServerError,
			Message: "The cancel is recorded and will take effect, but no projector has carried it out yet.",
		}
	}
	response, err := a.Store.Ending(ctx, id)
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, response)
	return nil
}

func (a *API) delete(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	ctx, cancel := promptly(r)
	defer cancel()
	if err := a.gateway.Cancel(ctx, tenantOf(r), id, events.CancelDeleted); err != nil {
		return err
	}
	if err := a.Store.Hide(ctx, tenantOf(r), id); err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, deletion{id, "response", true})
	return nil
}

type deletion struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Deleted bool   `json:"deleted"`
}
