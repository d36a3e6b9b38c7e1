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

	"respool/api/internal/dialect"
	"respool/api/internal/memory"
	"respool/api/internal/request"
	"respool/api/internal/responses"
	"respool/events"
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
	// After is the sequence number of the last event that the client has, or -1.
	After int `json:"starting_after"`
}

func readRetrieval(w http.ResponseWriter, r *http.Request) (retrieval, error) {
	in := retrieval{After: -1}
	// OpenAI's Go SDK sends stream in the body of a GET.
	body, err := request.ReadBody(w, r)
	if err == nil && body != nil {
		err = request.Open(body, &in).Err()
	}
	if err != nil {
		return in, err
	}
	query := r.URL.Query()
	if text := query.Get("stream"); text != "" {
		in.Stream, err = strconv.ParseBool(text)
		if err != nil {
			return in, events.Invalid("stream", fmt.Sprintf("'stream' must be true or false, not %.80q.", text))
		}
	}
	// A browser reconnects to the same URL, so its header is the newer cursor.
	if text := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("starting_after")); text != "" {
		in.After, err = strconv.Atoi(text)
	}
	if err != nil || in.After < -1 || in.After >= math.MaxInt32 {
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
	if in.Stream {
		return a.streamResponse(w, r, id, in.After+1)
	}
	return a.writeResponse(w, r, id)
}

// streamResponse replays a response's log from a sequence number, and follows it to its end.
func (a *API) streamResponse(w http.ResponseWriter, r *http.Request, id string, from int) error {
	queryCtx, cancelQuery := withQueryTimeout(r)
	defer cancelQuery()
	reader, head, err := a.gateway.Hub.Open(queryCtx, tenantOf(r), id, from)
	if err != nil {
		return err
	}
	defer reader.Close()
	if head.Ended && from > head.Events {
		message := fmt.Sprintf("'starting_after' is %d, but the response ended with event %d.", from-1, head.Events-1)
		return events.Invalid("starting_after", message)
	}
	if head.Ended && from == head.Events && isEventSource(r) {
		// An EventSource connects again after any stream that it gets, but not after this status.
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	memory.Of(w).EndWork()
	stream := dialect.NewStream(w)
	view := responses.Resumed()
	if from >= head.Events {
		// The client has every event so far, and should not wait for another to get its headers.
		if err := stream.Flush(); err != nil {
			breakConnection()
		}
		if head.Ended {
			view.Finish(&stream.Frames)
			stream.End()
			return nil
		}
	}
	ctx, cancel := a.untilDrain(r.Context())
	defer cancel()
	d := delivery{dialect: a.responses, view: view, feed: &feed{account: memory.Of(w)}}
	d.feed.add(reader)
	return d.serveSSE(ctx, stream, a.Heartbeat)
}

// isEventSource tells a browser's EventSource from the SDKs and `respool tail`, which expect a stream even if it has no events.
func isEventSource(r *http.Request) bool {
	if r.Header.Get("Last-Event-ID") != "" {
		return true
	}
	// One that began after the terminal event has seen no id.
	return r.Header.Get("Accept") == "text/event-stream" && r.Header.Get("Cache-Control") == "no-cache"
}

func (a *API) writeResponse(w http.ResponseWriter, r *http.Request, id string) error {
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	response, err := a.Store.ResponseJSON(ctx, tenantOf(r), id)
	if err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, response)
	return nil
}

// cancel answers with the response once it has ended, whatever its status: the
// model may have finished before the cancel was ordered.
func (a *API) cancel(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	ctx, cancel := withQueryTimeout(r)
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
	// The reader's cursor is beyond any log, so Next returns no events, and io.EOF when the log ends.
	_, err = reader.Next(ctx, nil)
	if !errors.Is(err, io.EOF) {
		return &events.Problem{
			Status: http.StatusServiceUnavailable, Code: events.CodeServerError,
			Message: "The cancel is recorded and will take effect, but no projector has carried it out yet.",
		}
	}
	response, err := a.Store.Ending(ctx, id)
	if err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, response)
	return nil
}

func (a *API) delete(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	if err := a.gateway.Cancel(ctx, tenantOf(r), id, events.CancelDeleted); err != nil {
		return err
	}
	if err := a.Store.SoftDelete(ctx, tenantOf(r), id); err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, deletion{id, "response", true})
	return nil
}

type deletion struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Deleted bool   `json:"deleted"`
}
