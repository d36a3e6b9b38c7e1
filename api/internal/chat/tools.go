package chat

import (
	"cmp"
	"encoding/json"

	"respool/api/internal/request"
	"respool/events"
)

// A tool may say defer_loading at either level. OpenAI's API has no such field here, and proxies of the other dialects send it.
type tool struct {
	Type     string `json:"type"`
	Deferred bool   `json:"defer_loading"`
	Function struct {
		Name        string          `json:"name"`
		Description *string         `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
		Strict      *bool           `json:"strict"`
		Deferred    bool            `json:"defer_loading"`
	} `json:"function"`
}

func (t *tool) check(c *request.Checker, path string) {
	if t.Type != "function" && t.Type != "" {
		c.Unsupported(path+".type", "is %.80q, and only function tools are supported", t.Type)
	}
	c.Require(path+".function.name", t.Function.Name != "")
}

// addTools reads the request's list of tools, or a message's.
func addTools(c *request.Checker, tools *request.Toolset, path string, list []json.RawMessage) {
	listed := map[string]bool{}
	request.Each(c, path, list, func(path string, t *tool) {
		t.check(c, path)
		f := t.Function
		c.Distinct(path+".function", f.Name, listed[f.Name])
		listed[f.Name] = true
		declared := events.Tool{Name: f.Name, Description: f.Description, Parameters: f.Parameters, Strict: f.Strict}
		tools.Add(c.Function(path+".function", "parameters", declared))
		if t.Deferred || f.Deferred {
			tools.Defer(f.Name)
		}
	})
}

func toolChoice(c *request.Checker, data json.RawMessage) events.ToolChoice {
	const param = "tool_choice"
	var choice events.ToolChoice
	if len(data) == 0 || data[0] != '{' {
		c.Decode(param, data, &choice.Mode)
		return choice
	}
	var named tool
	c.Decode(param, data, &named)
	if named.Type != "allowed_tools" {
		named.check(c, param)
		return events.ToolChoice{Mode: events.ChooseRequired, Name: named.Function.Name}
	}
	var in struct {
		Allowed struct {
			Mode  string            `json:"mode"`
			Tools []json.RawMessage `json:"tools"`
		} `json:"allowed_tools"`
	}
	c.Decode(param, data, &in)
	choice = events.ToolChoice{Mode: cmp.Or(in.Allowed.Mode, events.ChooseAuto), Allowed: []string{}}
	request.Each(c, param+".allowed_tools.tools", in.Allowed.Tools, func(path string, t *tool) {
		t.check(c, path)
		choice.Allowed = append(choice.Allowed, t.Function.Name)
	})
	return choice
}
