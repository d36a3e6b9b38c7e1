package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"respool/api/internal/chat"
	"respool/api/internal/dialect"
	"respool/api/internal/gateway"
	"respool/api/internal/messages"
	"respool/api/internal/request"
	"respool/api/internal/responses"
	"respool/events"
	"respool/gpu"
	"respool/projector/fold"
	"respool/projector/rawformat"
)

// A Derendering turns a captured engine stream into the reply that a server
// would have sent, through the same fold and the same views.
type Derendering struct {
	// Request is the body that the client sent, in any dialect.
	Request []byte
	Capture io.Reader
	// Parser is the raw format of the captured text, if it has one.
	Parser string
	// As is the dialect of the reply: responses, chat or messages.
	As     string
	Stream bool
}

// A Derendered is a reply.
type Derendered struct {
	Body []byte
	// Status is the HTTP status that goes with it.
	Status int
}

var dialects = map[string]func() *dialect.Dialect{"responses": responses.Dialect, "chat": chat.Dialect, "messages": messages.Dialect}

// Run needs no server, database or engine. A generation that failed is a reply
// like any other; an error means that the input could not be used.
func (d Derendering) Run() (Derendered, error) {
	if dialects[d.As] == nil {
		return Derendered{}, events.Invalid("as", fmt.Sprintf("'as' must be responses, chat or messages, not %.80q.", d.As))
	}
	if names := rawformat.Names(); d.Parser != "" && !slices.Contains(names, d.Parser) {
		return Derendered{}, events.Invalid("parser", fmt.Sprintf("'parser' must be one of %s, not %.80q.", strings.Join(names, ", "), d.Parser))
	}
	call, err := d.call()
	if err != nil {
		return Derendered{}, err
	}
	log, err := d.fold(call)
	if err != nil {
		return Derendered{}, err
	}
	target := dialects[d.As]()
	view := target.NewView(call)
	var out dialect.Frames
	for _, event := range log {
		err = errors.Join(err, view.Add(&out, 0, event))
	}
	problem, failed := errors.AsType[*events.Problem](err)
	switch {
	case err != nil && !failed:
		return Derendered{}, err
	case failed && d.Stream:
		out.Add(target.ErrorEvent, events.JSON(target.Wrap(problem)))
	case d.Stream:
		view.Finish(&out)
	case failed && d.As != "responses": // a failed response has more to show than its error
		return Derendered{events.JSON(target.Wrap(problem)), problem.Status}, nil
	default:
		out = dialect.Encode(view.Reply())
	}
	return Derendered{out, http.StatusOK}, nil
}

// call reads the request in the dialect asked for, or failing that in another.
func (d Derendering) call() (*request.Call, error) {
	body, err := request.UTF8(d.Request)
	if err != nil {
		return nil, err
	}
	call, err := dialects[d.As]().Parse(body)
	for _, name := range []string{"chat", "messages", "responses"} {
		if err == nil {
			break
		}
		if other, otherErr := dialects[name]().Parse(body); otherErr == nil && len(other.Input) > 0 {
			call, err = other, nil
			// Each view looks for reasoning in the events that its own dialect gives.
			call.Request.ReasoningSummary = ""
		}
	}
	if err != nil {
		return nil, err
	}
	if call.Choices > 1 {
		return nil, events.Unsupported("n", "'n' must be 1: a capture is derendered as one response.")
	}
	call.Stream = d.Stream
	return call, nil
}

func (d Derendering) fold(call *request.Call) ([]events.Event, error) {
	now := time.Now()
	f := fold.New(gateway.NewID(now), now.Unix(), &call.Request)
	f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: 1, Final: true}})
	if d.Parser != "" {
		prompt := events.Prompt{Request: call.Request, Items: call.Input}
		prompt.Continue = prompt.EndsUnfinished()
		f.Apply(&events.Delta{Kind: events.KindRaw, Raw: new(gpu.GuessRaw(d.Parser, &prompt))})
	}
	capture, err := io.ReadAll(d.Capture)
	if err != nil {
		return nil, fmt.Errorf("read the capture: %w", err)
	}
	deltas := 0
	closed := gpu.ReadStream(bytes.NewReader(capture), func(delta events.Delta) {
		deltas++
		f.Apply(&delta)
	})
	// A stream that was cut before its first token is a failure. Some other file is a mistake.
	stream := bytes.Contains(capture, []byte(`"choices"`)) || closed == events.CloseDone && bytes.Count(capture, []byte("data:")) == 1
	if deltas == 0 && !stream {
		return nil, events.Invalid("capture", "The capture holds no chunk of a /v1/chat/completions or /v1/completions stream.")
	}
	f.Apply(&events.Delta{Kind: events.KindClose, Text: closed})
	return f.Take().Events, nil
}

func derenderRoute(w http.ResponseWriter, r *http.Request) error {
	body, err := request.ReadBody(w, r)
	if err != nil {
		return err
	}
	var in struct {
		Request json.RawMessage `json:"request"`
		Capture *string         `json:"capture"`
		Parser  string          `json:"parser"`
		As      string          `json:"as"`
		Stream  bool            `json:"stream"`
	}
	c := request.Open(body, &in)
	c.Require("request", c.Object("request", in.Request) != nil)
	if c.Require("capture", in.Capture != nil); c.Err() != nil {
		return c.Err()
	}
	reply, err := Derendering{in.Request, strings.NewReader(*in.Capture), in.Parser, cmp.Or(in.As, "responses"), in.Stream}.Run()
	if err != nil {
		return err
	}
	if !in.Stream {
		dialect.WriteJSON(w, reply.Status, reply.Body)
		return nil
	}
	stream := dialect.NewStream(w)
	stream.Frames = reply.Body
	stream.End()
	return nil
}
