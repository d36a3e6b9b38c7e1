package responses

import (
	"encoding/json"

	"respool/api/internal/dialect"
	"respool/api/internal/request"
	"respool/events"
)

type view struct {
	streamed bool
	// resumed is set on a GET stream, where the Python SDK's resume helper fails
	// on any event that has no sequence number.
	resumed  bool
	response json.RawMessage
}

func newView(call *request.Call) dialect.View { return &view{streamed: call.Stream} }

// Resumed returns the view for a client that attaches to an existing response.
func Resumed() dialect.View { return &view{streamed: true, resumed: true} }

func (v *view) Add(out *dialect.Frames, _ int, event events.Event) error {
	if v.streamed {
		out.AddEvent(event)
		return nil
	}
	if !event.Type.Terminal() {
		return nil
	}
	var end struct {
		Response json.RawMessage `json:"response"`
	}
	if err := json.Unmarshal(event.Data, &end); err != nil {
		return err
	}
	v.response = end.Response
	if event.Type != events.ResponseFailed {
		return nil
	}
	var failed events.Response
	if err := json.Unmarshal(end.Response, &failed); err != nil {
		return err
	}
	_, err := dialect.EndingOf(&failed)
	return err
}

func (v *view) Finish(out *dialect.Frames) { out.AddDone() }

// Heartbeat adds an event to the comment where it can, because Codex's idle
// timer counts only events.
func (v *view) Heartbeat(out *dialect.Frames) {
	out.AddComment()
	if !v.resumed {
		out.Add("keepalive", []byte(`{"type":"keepalive"}`))
	}
}

func (v *view) Collected() int { return 0 }

func (v *view) Reply() any { return []byte(v.response) }
