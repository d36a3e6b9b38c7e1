package chatstream

import (
	"encoding/json"

	"respool/events"
	"respool/projector/rawformat"
)

// thinksByDefault is the raw format whose models think unless they are told not to.
// Some of them think even then.
const thinksByDefault = "deepseek-r1"

// GuessRaw returns the state in which a stream of raw text starts, judging by the
// request alone. It is for when the text that the chat template rendered cannot be seen.
func GuessRaw(format string, prompt *events.Prompt) events.Raw {
	var last events.Item
	if len(prompt.Items) > 0 {
		last = prompt.Items[len(prompt.Items)-1]
	}
	if prompt.Continue {
		return events.Raw{Format: format, Continued: true, InThought: last.Type == events.Reasoning}
	}
	// The grammar of a JSON answer would not allow a thought's closing tag.
	thinking := thinks(&prompt.Request, format) && !prompt.Request.Format.IsJSON()
	start := rawformat.DefaultStart(format, thinking, last.Type.IsOutput())
	return events.Raw{Format: format, InThought: start == rawformat.StartThought}
}

// Effort returns the reasoning effort to ask of the engine, or "" for none in particular.
// An effort that the client only implied is dropped for a model that may think
// whatever it is asked, since its thought would then be parsed as the answer.
func Effort(r *events.Request, format string) string {
	if r.EffortImplied && format == thinksByDefault {
		return ""
	}
	return r.ReasoningEffort
}

// thinks reports whether the chat template's arguments will turn thinking on.
func thinks(r *events.Request, format string) bool {
	var kwargs map[string]json.RawMessage
	_ = json.Unmarshal(r.Extras["chat_template_kwargs"], &kwargs) // absent, or checked to be an object

	// DeepSeek's templates name the switch "thinking", and the others "enable_thinking".
	for _, name := range []string{"thinking", "enable_thinking"} {
		if value := kwargs[name]; isSet(value) {
			return string(value) != "false"
		}
	}
	// The effort is sent as enable_thinking, unless the client has set that, even to null.
	_, overridden := kwargs["enable_thinking"]
	if effort := Effort(r, format); effort != "" && !overridden {
		return effort != events.NoReasoning
	}
	return format == thinksByDefault
}
