// Package derender turns a captured engine stream into the reply that a server
// would have sent. It uses no database or bus, and an engine only to decode token ids.
package derender

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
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
	"respool/internal/chatstream"
	"respool/projector/fold"
	"respool/projector/rawformat"
)

// A Derendering turns a captured engine stream into the reply that a server
// would have sent, through the same fold and the same views.
type Derendering struct {
	// Request is the body that the client sent, in any dialect.
	Request []byte
	// Capture is what the engine sent: a stream or one JSON document, with text or with token ids.
	// It may also be a JSON array of token ids.
	Capture io.Reader
	// Parser is the raw format of the captured text, if it has one.
	Parser string
	// As is the dialect of the reply: responses, chat or messages.
	As     string
	Stream bool
	// Decode turns a model's token ids into text. It is called only for a capture that has ids and no text.
	Decode func(model string, ids []int) (events.Decoded, error)
	// PromptTokens is the length of the prompt, for a capture of token ids that does not report it.
	PromptTokens int
}

// A Derendered is a reply.
type Derendered struct {
	Body []byte
	// Status is the HTTP status that goes with it.
	Status int
}

var dialects = map[string]func() *dialect.Dialect{
	"responses": responses.Dialect,
	"chat":      chat.Dialect,
	"messages":  messages.Dialect,
}

// Run needs no server or database. A generation that failed is a reply
// like any other; an error means that the input could not be used.
func (d Derendering) Run() (Derendered, error) {
	if dialects[d.As] == nil {
		return Derendered{}, events.Invalid("as", fmt.Sprintf("'as' must be responses, chat or messages, not %.80q.", d.As))
	}
	if names := rawformat.Names(); d.Parser != "" && !slices.Contains(names, d.Parser) {
		message := fmt.Sprintf("'parser' must be one of %s, not %.80q.", strings.Join(names, ", "), d.Parser)
		return Derendered{}, events.Invalid("parser", message)
	}
	call, err := d.parseRequest()
	if err != nil {
		return Derendered{}, err
	}
	log, err := d.fold(call)
	if err != nil {
		return Derendered{}, err
	}
	return d.render(call, log)
}

// render returns a log as the reply of the dialect asked for.
func (d Derendering) render(call *request.Call, log iter.Seq[events.Event]) (Derendered, error) {
	target := dialects[d.As]()
	view := target.NewView(call)
	var (
		out dialect.Frames
		err error
	)
	for event := range log {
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
	case failed && d.As != "responses":
		// Only the Responses dialect has a reply that can show a failure beside its partial output.
		return Derendered{events.JSON(target.Wrap(problem)), problem.Status}, nil
	default:
		out = dialect.Encode(view.Reply())
	}
	return Derendered{out, http.StatusOK}, nil
}

// parseRequest reads the request in the dialect asked for, or failing that in another.
func (d Derendering) parseRequest() (*request.Call, error) {
	body, err := request.UTF8(d.Request)
	if err != nil {
		return nil, err
	}
	call, err := dialects[d.As]().Parse(body)
	if err != nil {
		call = parseInAnyDialect(body)
		if call == nil {
			return nil, err
		}
	}
	if call.Choices > 1 {
		return nil, events.Unsupported("n", "'n' must be 1: a capture is derendered as one response.")
	}
	prompt := events.Prompt{Request: call.Request, Items: call.Input}
	if err := call.Settle(&prompt); err != nil {
		return nil, err
	}
	call.Request, call.Input = prompt.Request, prompt.Items
	call.Request.WholeCalls = call.WholeCalls != nil && *call.WholeCalls
	call.Stream = d.Stream
	return call, nil
}

// parseInAnyDialect returns nil if no dialect finds an input in the request.
func parseInAnyDialect(body []byte) *request.Call {
	for _, name := range []string{"chat", "messages", "responses"} {
		call, err := dialects[name]().Parse(body)
		if err == nil && len(call.Input) > 0 {
			// A summary setting moves reasoning to other events, where another dialect's view would not find it.
			call.Request.ReasoningSummary = ""
			return call
		}
	}
	return nil
}

// fold returns the events that the projector would have made of the capture.
func (d Derendering) fold(call *request.Call) (iter.Seq[events.Event], error) {
	captured, err := readCapture(d.Capture)
	if err != nil {
		return nil, err
	}
	format := d.Parser
	if ids := captured.idsWithoutText(); ids != nil {
		decoded, err := d.decode(&call.Request, ids)
		if err != nil {
			return nil, err
		}
		format = cmp.Or(format, decoded.Format)
		text, endedTurn := cutEndOfTurn(decoded.Text)
		text, err = d.dropControlTokens(&call.Request, ids, text, format)
		if err != nil {
			return nil, err
		}
		captured.replaceIDs(ids, text, endedTurn, d.PromptTokens)
	}

	now := time.Now()
	f, err := fold.NewVersion(fold.Newest, gateway.NewID(now), now.Unix(), &call.Request)
	if err != nil {
		return nil, err
	}
	f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: 1, Final: true}})
	if format != "" {
		prompt := events.Prompt{Request: call.Request, Items: call.Input}
		prompt.Continue = prompt.EndsUnfinished()
		f.Apply(&events.Delta{Kind: events.KindRaw, Raw: new(chatstream.GuessRaw(format, &prompt))})
	}
	captured.deltas = append(captured.deltas, events.Delta{Kind: events.KindClose, Text: captured.closed})
	return eventsOf(f, captured.deltas), nil
}

// eventsOf folds deltas only as their events are asked for, so that a long log is never in memory whole.
func eventsOf(f *fold.Fold, deltas []events.Delta) iter.Seq[events.Event] {
	const deltasAtOnce = 1024
	return func(yield func(events.Event) bool) {
		for some := range slices.Chunk(deltas, deltasAtOnce) {
			for i := range some {
				f.Apply(&some[i])
			}
			for _, event := range f.Take().Events {
				if !yield(event) {
					return
				}
			}
		}
	}
}
