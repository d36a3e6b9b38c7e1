package chatstream

import (
	"encoding/json"

	"respool/events"
	"respool/projector/rawformat"
)

// thinkingFacts is how the chat templates of one raw format's models begin a thought.
type thinkingFacts struct {
	// byDefault says that the models think unless they are told not to, and regardless that some think even then.
	byDefault, regardless bool
	// varies says that, with thinking on, some templates open the thought and others leave that to the model,
	// which may then answer without one. It does not apply where rawformat.DefaultStart is certain of a thought.
	varies bool
	// guessed says that rawformat.DefaultStart is right only for some of the templates.
	guessed bool
}

var thinkingByFormat = map[string]thinkingFacts{
	"qwen3":       {varies: true},
	"qwen3-coder": {varies: true},
	"deepseek-r1": {byDefault: true, regardless: true},
	"gemma4":      {varies: true, guessed: true},
	"mistral":     {varies: true},
	"glm":         {byDefault: true},
	"kimi-k2":     {byDefault: true, varies: true},
	"deepseek-v3": {varies: true},
	"minimax":     {byDefault: true, regardless: true},
	"minimax-m3":  {byDefault: true, regardless: true, varies: true},
}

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
	if prompt.Request.Format.IsJSON() {
		return events.Raw{Format: format}
	}
	facts := thinkingByFormat[format]
	thinking := thinks(&prompt.Request, format)
	inThought := rawformat.DefaultStart(format, thinking, last.Type.IsOutput()) == rawformat.StartThought
	unsure := thinking && facts.varies && (!inThought || facts.guessed)
	return events.Raw{Format: format, InThought: inThought, Unsure: unsure}
}

// ThoughtStartVaries reports whether only some of a format's chat templates end the prompt inside a thought.
func ThoughtStartVaries(format string) bool { return thinkingByFormat[format].varies }

// Effort returns the reasoning effort to ask of the engine, or "" for none in particular.
// An effort that the client only implied is dropped for a model that may think
// whatever it is asked, since its thought would then be parsed as the answer.
func Effort(r *events.Request, format string) string {
	if r.EffortImplied && thinkingByFormat[format].regardless {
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
		if value := kwargs[name]; IsSet(value) {
			return string(value) != "false"
		}
	}
	// The effort is sent as enable_thinking, unless the client has set that, even to null.
	_, overridden := kwargs["enable_thinking"]
	if effort := Effort(r, format); effort != "" && !overridden {
		return effort != events.NoReasoning
	}
	return thinkingByFormat[format].byDefault
}
