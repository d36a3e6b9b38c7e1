package socket

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"

	"respool/api/internal/request"
	"respool/api/internal/responses"
	"respool/events"
	"respool/internal/fastjson"
)

// The types of the messages that a client sends.
const (
	typeCreate    = "response.create"
	typeSteer     = "response.steer"
	typeInterrupt = "response.interrupt"
)

// A message is a *create, a *steer, an *interrupt or a *refusal.
type message any

// A refusal is a message that gets only an error.
type refusal struct {
	streamID string
	err      error
}

// fields is the top level of a JSON object.
type fields = map[string]json.RawMessage

var validStreamID = regexp.MustCompile(`^[\w.-]{1,256}$`)

// parseMessage reads what the socket itself must know of a message. The dialect reads the rest of a create when it starts.
func parseMessage(body []byte) message {
	in, c := request.Fields(body)
	if err := c.Err(); err != nil {
		return &refusal{err: err}
	}
	var kind string
	c.Decode("type", in["type"], &kind)
	c.Require("type", kind != "")
	c.OneOf("type", kind, typeCreate, typeSteer, typeInterrupt)
	if kind == typeSteer {
		return parseSteer(c, in)
	}
	streamID, err := parseStreamID(in["stream_id"])
	if err != nil {
		return &refusal{err: err}
	}
	if kind == typeCreate {
		return parseCreate(c, in, body, streamID)
	}
	parsed := parseInterrupt(c, in) // if the type is unknown, c has that error first
	if err := c.Err(); err != nil {
		return &refusal{streamID: streamID, err: err}
	}
	return parsed
}

// parseStreamID returns "" for the default lane.
func parseStreamID(data json.RawMessage) (string, error) {
	if !request.IsSet(data) {
		return "", nil
	}
	var id string
	if err := json.Unmarshal(data, &id); err != nil || !validStreamID.MatchString(id) {
		return "", &events.Problem{
			Status: http.StatusBadRequest, Code: "invalid_stream_id", Param: "stream_id",
			Message: "'stream_id' must be a string of 1 to 256 letters, digits, '_', '-' and '.'.",
		}
	}
	return id, nil
}

// parseCreate returns a create even if it is not valid, so that it fails in its turn, like one that the dialect refuses.
func parseCreate(c *request.Checker, in fields, body []byte, streamID string) *create {
	out := &create{streamID: streamID, body: body}
	c.Decode("previous_response_id", in["previous_response_id"], &out.previousID)
	generate := true
	c.Decode("generate", in["generate"], &generate)
	out.warmUp, out.invalid = !generate, c.Err()
	compaction := in["context_management"]
	out.compacts = request.IsSet(compaction) && string(compaction) != "[]"
	settings := maps.Clone(in)
	delete(settings, "input")
	delete(settings, "previous_response_id")
	out.settings = fastjson.Encode(settings)
	return out
}

func parseInterrupt(c *request.Checker, in fields) *interrupt {
	out := &interrupt{}
	c.Decode("response_id", in["response_id"], &out.responseID)
	c.Require("response_id", out.responseID != "")
	var mode string
	c.Decode("mode", in["mode"], &mode)
	c.OneOf("mode", mode, "discard_partial_items")
	return out
}

// parseSteer returns a steer even if it is not valid, because the client is to get its input back.
func parseSteer(c *request.Checker, in fields) *steer {
	out := &steer{input: in["input"]}
	c.Decode("previous_response_id", in["previous_response_id"], &out.targetID)
	c.Require("previous_response_id", out.targetID != "")
	allowOnly(c, "", in, "type", "previous_response_id", "input")
	checkSteerInput(c, out.input)
	out.invalid = c.Err()
	return out
}

// inputAsList returns the items of an input, which may be a string. An empty string has none.
func inputAsList(c *request.Checker, input json.RawMessage) []json.RawMessage {
	text, list := c.TextOrList("input", input)
	if text == nil || *text == "" {
		return list
	}
	return []json.RawMessage{fastjson.Encode(fields{"role": fastjson.Encode(events.User), "content": input})}
}

// checkSteerInput allows only a user's messages.
func checkSteerInput(c *request.Checker, input json.RawMessage) {
	list := inputAsList(c, input)
	c.Require("input", len(list) > 0)
	request.Each(c, "input", list, func(path string, in *fields) {
		var kind, role string
		c.Decode(path+".type", (*in)["type"], &kind)
		c.OneOf(path+".type", kind, string(events.Message))
		c.Decode(path+".role", (*in)["role"], &role)
		c.Require(path+".role", role != "")
		c.OneOf(path+".role", role, string(events.User))
		allowOnly(c, path+".", *in, "type", "role", "content")
	})
	responses.Items(c, "input", list)
}

// allowOnly refuses the other fields of an object in a steer, unless they are null.
func allowOnly(c *request.Checker, prefix string, in fields, allowed ...string) {
	const maxName = 80
	for _, name := range slices.Sorted(maps.Keys(in)) {
		if request.IsSet(in[name]) && !slices.Contains(allowed, name) {
			c.Invalid(prefix+name[:min(len(name), maxName)], "is not allowed in a steer")
		}
	}
}
