package gpu

import (
	"cmp"
	"encoding/json"
	"maps"

	"respool/events"
)

// thinkingSwitches are the names by which chat templates turn thinking on and off.
var thinkingSwitches = []string{"thinking", "enable_thinking"}

// commonEfforts maps the efforts that some engines refuse to the nearest that all take.
var commonEfforts = map[string]string{"xhigh": "high", "max": "high", "minimal": "low"}

// setEffort sets both the request's field and the chat template's arguments, since each
// engine reads only one of them. The caller's own kwargs win.
func (c *chatRequest) setEffort(effort string, v variant) {
	if effort == "" || v.withoutEffort {
		return
	}
	facts := c.kind.thinking
	thinks := effort != events.NoReasoning
	if !v.withoutEffortField && (thinks || !facts.refusesEffortNone) {
		c.ReasoningEffort = effort
		if v.commonEffort {
			c.ReasoningEffort = cmp.Or(commonEfforts[effort], effort)
		}
	}
	if facts.hasSwitchField {
		c.EnableThinking = c.thinkingSwitch(thinks)
	}
	if facts.ignoresKwargs || v.withoutKwargs {
		return
	}

	kwargs := map[string]json.RawMessage{}
	for _, name := range thinkingSwitches {
		kwargs[name] = c.thinkingSwitch(thinks)
	}
	if thinks {
		kwargs["reasoning_effort"] = events.JSON(effort)
	}
	maps.Copy(kwargs, c.TemplateKwargs)
	c.TemplateKwargs = kwargs
}

// thinkingSwitch returns the value that the caller set either switch to, so that the two never disagree, or else fromEffort.
func (c *chatRequest) thinkingSwitch(fromEffort bool) json.RawMessage {
	for _, name := range thinkingSwitches {
		if value, set := c.TemplateKwargs[name]; set {
			return value
		}
	}
	return events.JSON(fromEffort)
}
