package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"respool/api/internal/derender"
	"respool/api/internal/dialect"
	"respool/api/internal/request"
)

// A Derendering turns a captured engine stream into the reply that a server
// would have sent. Its Run method needs no server, database or engine.
type Derendering = derender.Derendering

// A Derendered is the reply of a Derendering, with its HTTP status.
type Derendered = derender.Derendered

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
	c.Require("capture", in.Capture != nil)
	if err := c.Err(); err != nil {
		return err
	}
	reply, err := Derendering{
		Request: in.Request,
		Capture: strings.NewReader(*in.Capture),
		Parser:  in.Parser,
		As:      cmp.Or(in.As, "responses"),
		Stream:  in.Stream,
	}.Run()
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
