package compat

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"respool/internal/testkit"
)

// The inputs that the scripted engine knows. It answers any other with "ok".
// The fixtures' unfinished responses were asked with these words, so they must not change.
const (
	askThought    = "think, then answer"
	askCalls      = "call two tools"
	askCutCall    = "run out of tokens in a call"
	askRawCall    = "think and call in raw text"
	askRefusal    = "refuse"
	askLongAnswer = "answer at length"
	askHugeAnswer = "answer at great length"

	// For these the engine sends a first half and waits. It sends the second half when its gate opens,
	// or when a later call asks it to continue the first half.
	askHalfAnswer  = "pause in an answer"
	askHalfThought = "pause in a thought"
	askHalfCall    = "pause in a call"
	askHalfRawCall = "pause in a raw call"
)

const (
	secretThought = "A secret thought."
	rawFirstHalf  = "<think>\nLook it up.\n</think>\n\n<tool_call>\n" + `{"name": "tide", "arguments": {"port":`
	rawSecondHalf = ` "Brest"}}` + "\n</tool_call>"
)

// workerFlags starts a scripted engine, and returns the flags of a worker that serves it under two names:
// testkit.Model, which the engine parses, and "raw", which the projector parses.
// The engine calls itself llama-server, since that is the only kind that can continue a thought.
func workerFlags(t *testing.T, gate <-chan struct{}, more ...string) (*testkit.Engine, []string) {
	engine := testkit.NewEngine(t, "llamacpp", func(call *testkit.Call) { play(call, gate) })
	flags := []string{
		"--engine", engine.URL, "--alias", testkit.Model + "=" + testkit.Model, "--alias", "raw=" + testkit.Model, "--parser", "raw=qwen3",
	}
	return engine, append(flags, more...)
}

func play(call *testkit.Call, gate <-chan struct{}) {
	// Adjacent messages of the user reach the engine as paragraphs of one.
	paragraphs := strings.Split(call.Last("user"), "\n\n")
	switch paragraphs[len(paragraphs)-1] {
	case askThought:
		call.Think(secretThought)
		call.Say("Salt ", "from rocks: \"NaCl\" <é\x00🌊>\u2028")
		call.Finish("stop", 3)
	case askCalls:
		playCalls(call)
	case askCutCall:
		call.Say("Looking.")
		call.ToolCall(0, "tide", `{"po`)
		call.Finish("length", 2)
	case askRawCall:
		call.Say(rawFirstHalf, rawSecondHalf)
		call.Finish("stop", 2)
	case askRefusal:
		call.Refuse(400, `{"error":{"message":"The script says no."}}`)
	case askLongAnswer:
		sayLines(call, 40, 2)
	case askHugeAnswer:
		sayLines(call, 8, 200)
	case askHalfAnswer:
		if sendFirstHalf(call, gate, reply{Text: "one "}) {
			call.Say("two")
			call.Finish("stop", 1)
		}
	case askHalfThought:
		if sendFirstHalf(call, gate, reply{Thought: "Let me "}) {
			call.Think("see.")
			call.Say("Seen.")
			call.Finish("stop", 2)
		}
	case askHalfRawCall:
		if sendFirstHalf(call, gate, reply{Text: rawFirstHalf}) {
			call.Say(rawSecondHalf)
			call.Finish("stop", 1)
		}
	case askHalfCall: // no engine can be asked to continue a call that it parsed itself
		call.ToolCall(0, "tide", `{"port":`)
		if call.Await(gate) {
			call.Delta(`{"tool_calls":[{"index":0,"function":{"arguments":"\"Brest\"}"}}]}`)
			call.Finish("tool_calls", 2)
		}
	default:
		call.Say("ok")
		call.Finish("stop", 1)
	}
}

// playCalls calls two tools. Once it is sent their outputs, it repeats the last one.
func playCalls(call *testkit.Call) {
	if output := call.Last("tool"); output != "" {
		call.Say("It is " + output + ".")
		call.Finish("stop", 1)
		return
	}
	call.ToolCall(0, "tide", `{"port":"Brest"}`)
	call.ToolCall(1, "tide", `{"port":"Cork"}`)
	call.Finish("tool_calls", 2)
}

func sayLines(call *testkit.Call, lines, sentencesEach int) {
	for line := range lines {
		call.Say(fmt.Sprintf("%d: %s\n", line, strings.Repeat("The \"tide\" is rising. ", sentencesEach)))
	}
	call.Finish("stop", lines)
}

// A reply is what an assistant's message contains.
type reply struct {
	Thought string `json:"reasoning_content"`
	Text    string `json:"content"`
}

// sendFirstHalf sends half and waits for the gate, unless the call asks the engine to continue exactly that half.
// It reports whether the second half is to be sent.
func sendFirstHalf(call *testkit.Call, gate <-chan struct{}, half reply) bool {
	prefill, continuing := prefillOf(call)
	if continuing && prefill != half {
		call.Refuse(400, fmt.Sprintf("The engine was asked to continue %q, but it had said %q.", prefill, half))
		return false
	}
	if continuing {
		return true
	}
	if half.Thought != "" {
		call.Think(half.Thought)
	}
	if half.Text != "" {
		call.Say(half.Text)
	}
	return call.Await(gate)
}

// prefillOf returns the assistant's message that a call ends with, if it ends with one.
func prefillOf(call *testkit.Call) (reply, bool) {
	var request struct {
		Messages []struct {
			Role string `json:"role"`
			reply
		} `json:"messages"`
	}
	_ = json.Unmarshal(call.Body, &request) // the engine has decoded this body already
	last := request.Messages[len(request.Messages)-1]
	return last.reply, last.Role == "assistant"
}

// lastMessages returns the messages of the engine's latest call, each paragraph as its role and its text.
func lastMessages(engine *testkit.Engine) []string {
	calls := engine.Calls()
	var lines []string
	for _, message := range calls[len(calls)-1].Request.Messages {
		var text string
		_ = json.Unmarshal(message.Content, &text) // a message with only tool calls has no text
		for paragraph := range strings.SplitSeq(text, "\n\n") {
			lines = append(lines, message.Role+": "+paragraph)
		}
	}
	return lines
}
