package integration

import (
	"fmt"
	"net/http"

	"respool/integration/internal/rig"
)

// A dialectForm has the formats of a dialect's request, of a tool call, of that call's output, and of an image by URL.
type dialectForm struct{ route, request, call, output, image string }

var (
	responsesForm = dialectForm{
		route: "/v1/responses", request: `{"model":"scripted","input":[%s]}`,
		call:   `{"type":"function_call","call_id":"c","name":"read","arguments":"{}"}`,
		output: `{"type":"function_call_output","call_id":"c","output":[%s]}`,
		image:  `{"type":"input_image","image_url":%q}`,
	}
	chatForm = dialectForm{
		route: "/v1/chat/completions", request: `{"model":"scripted","messages":[%s]}`,
		call:   `{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"read","arguments":"{}"}}]}`,
		output: `{"role":"tool","tool_call_id":"c","content":[%s]}`,
		image:  `{"type":"image_url","image_url":{"url":%q}}`,
	}
	messagesForm = dialectForm{
		route: "/v1/messages", request: `{"model":"scripted","max_tokens":9,"messages":[%s]}`,
		call:   `{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"read","input":{}}]}`,
		output: `{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":[%s]}]}`,
		image:  `{"type":"image","source":{"type":"url","url":%q}}`,
	}
)

// inMessage returns a history in which the user sends a part. It is the same in every dialect.
func inMessage(part string) string { return `{"role":"user","content":[` + part + `]}` }

// inOutput returns a history in which a tool returns a part.
func (d dialectForm) inOutput(part string) string {
	return `{"role":"user","content":"Read it."},` + d.call + "," + fmt.Sprintf(d.output, part)
}

func (d dialectForm) send(c *rig.Client, history string) rig.Reply {
	return c.Do(http.MethodPost, d.route, fmt.Sprintf(d.request, history))
}
