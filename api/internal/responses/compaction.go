package responses

import (
	"encoding/json"
	"math"

	"respool/api/internal/dialect"
	"respool/api/internal/request"
	"respool/events"
	"respool/internal/fastjson"
)

// leastThreshold is the specification's.
const leastThreshold = 1000

// readContextManagement returns nil if the list asks for nothing. The gateway fills in a threshold that is left out.
func readContextManagement(c *request.Checker, list []json.RawMessage) (compaction *events.Compaction) {
	const param = "context_management"
	if len(list) > 1 {
		c.Invalid(param, "may have only one entry")
	}
	type entry struct {
		Type      string   `json:"type"`
		Threshold *float64 `json:"compact_threshold"`
	}
	request.Each(c, param, list, func(path string, in *entry) {
		c.Require(path+".type", in.Type != "")
		c.OneOf(path+".type", in.Type, string(events.CompactionItem))
		request.InRange(c, path+".compact_threshold", in.Threshold, leastThreshold, math.MaxInt32)
		compaction = &events.Compaction{}
		if in.Threshold != nil {
			compaction.Threshold = int(*in.Threshold)
		}
	})
	return compaction
}

// cutTrigger returns an input without its last item, if that is a compaction trigger.
func cutTrigger(list []json.RawMessage) (rest []json.RawMessage, found bool) {
	var last struct {
		Type events.ItemType `json:"type"`
	}
	// Items reports an item that cannot be read.
	if len(list) == 0 || fastjson.Unmarshal(list[len(list)-1], &last) != nil || last.Type != events.CompactionTrigger {
		return list, false
	}
	return list[:len(list)-1], true
}

// CompactDialect is that of the route /responses/compact. Its response is not stored, so its id is no parent.
func CompactDialect() *dialect.Dialect {
	newView := func(call *request.Call) dialect.View { return &compactView{userMessages: call.UserMessages} }
	return &dialect.Dialect{Parse: parseCompact, NewView: newView, Envelope: dialect.OpenAIEnvelope}
}

func parseCompact(body []byte) (*request.Call, error) {
	call, err := parse(body)
	if err != nil {
		return nil, err
	}
	r := &call.Request
	var c request.Checker
	const advice = "is not supported here; end the input of an ordinary response with a compaction_trigger item"
	switch {
	case call.Stream:
		c.Unsupported("stream", advice)
	case r.Background:
		c.Unsupported("background", advice)
	case r.Conversation != "":
		c.Unsupported("conversation", advice)
	case r.WarmUp:
		c.Unsupported("prompt_cache_options.prewarm", "is not supported here")
	}
	r.Compaction, call.Store = &events.Compaction{Only: true}, new(false)
	return call, c.Err()
}

// A compactView shows a response as the input for the next request.
type compactView struct {
	view
	userMessages []events.Item
	ended        events.Response
}

func (v *compactView) Add(_ *dialect.Frames, _ int, event events.Event) error {
	if !event.Type.Terminal() {
		return nil
	}
	p, err := event.Payload()
	if err != nil {
		return err
	}
	v.ended = *p.Response
	_, err = dialect.EndingOf(p.Response)
	return err
}

func (v *compactView) Reply() any {
	output := make([]events.Item, 0, len(v.userMessages)+1)
	for i, message := range v.userMessages {
		message.ID = events.InputItemID(v.ended.ID, message.Type, i)
		output = append(output, message)
	}
	var usage events.Usage // the specification requires one
	if v.ended.Usage != nil {
		usage = *v.ended.Usage
	}
	return struct {
		ID        string        `json:"id"`
		Object    string        `json:"object"`
		CreatedAt int64         `json:"created_at"`
		Output    []events.Item `json:"output"`
		Usage     events.Usage  `json:"usage"`
	}{v.ended.ID, "response.compaction", v.ended.CreatedAt, append(output, v.ended.Output...), usage}
}
