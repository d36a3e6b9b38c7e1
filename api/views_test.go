package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"respool/events"
	"respool/internal/sse"
	"respool/internal/testkit"
	"respool/projector/rawformat"
)

const schema = `{"type":"object","properties":{"port":{"type":"string"},"days":{"type":"integer"}}}`

var requests = map[string]string{
	"responses": `{"model":"m","input":"hi","tools":[{"type":"function","name":"tide","parameters":` + schema + `}]}`,
	"chat": `{"model":"m","messages":[{"role":"user","content":"hi"}],"stream_options":{"include_usage":true},
		"tools":[{"type":"function","function":{"name":"tide","parameters":` + schema + `}}]}`,
	"messages": `{"model":"m","max_tokens":999,"thinking":{"type":"adaptive"},"messages":[{"role":"user","content":"hi"}],
		"tools":[{"name":"tide","input_schema":` + schema + `}]}`,
}

// A grammar writes a thought, an answer and a call in one raw format. An empty
// pattern is something that the format cannot say.
type grammar struct{ thought, answer, call string }

const hermesCall = "\n<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": \"%s\", \"days\": 2}}\n</tool_call>"

const tideArguments = `{"port": "%s", "days": 2}`

var grammars = map[string]grammar{
	"hermes": {"", "%s", hermesCall},
	"qwen3":  {"<think>\n%s\n</think>\n\n", "%s", hermesCall},
	"qwen3-coder": {"<think>\n%s\n</think>\n\n", "%s",
		"\n<tool_call>\n<function=tide>\n<parameter=port>\n%s\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"},
	"deepseek-r1": {"%s\n</think>\n\n", "%s",
		"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n```json\n" + tideArguments +
			"\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
	"gemma4": {"<|channel>thought\n%s\n<channel|>", "%s", `<|tool_call>call:tide{port:<|"|>%s<|"|>,days:2}<tool_call|>`},
	"harmony": {"<|channel|>analysis<|message|>%s<|end|><|start|>assistant", "<|channel|>commentary<|message|>%s<|end|><|start|>assistant",
		`<|channel|>commentary to=functions.tide <|constrain|>json<|message|>{"port":"%s","days":2}<|call|>`},
	"llama3":  {"", "%s", `<|python_tag|>{"name": "tide", "parameters": {"port": "%s", "days": 2}}`},
	"mistral": {"[THINK]%s[/THINK]", "%s", `[TOOL_CALLS]tide[ARGS]{"port": "%s", "days": 2}`},
	"glm": {"%s</think>", "%s",
		"<tool_call>tide<arg_key>port</arg_key><arg_value>%s</arg_value><arg_key>days</arg_key><arg_value>2</arg_value></tool_call>"},
	"kimi-k2": {"%s</think>", "%s", "<|tool_calls_section_begin|><|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>" +
		tideArguments + "<|tool_call_end|><|tool_calls_section_end|>"},
	"deepseek-v3": {"<think>%s</think>", "%s", `<｜DSML｜tool_calls><｜DSML｜invoke name="tide">` +
		`<｜DSML｜parameter name="port" string="true">%s</｜DSML｜parameter>` +
		`<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜tool_calls>`},
	"minimax": {"%s\n</think>\n\n", "%s", `<minimax:tool_call><invoke name="tide">` +
		`<parameter name="port">%s</parameter><parameter name="days">2</parameter></invoke></minimax:tool_call>`},
	"minimax-m3": {"<mm:think>%s</mm:think>", "%s", strings.ReplaceAll(
		`<tool_call><invoke name="tide"><port>%s</port><days>2</days></invoke></tool_call>`, "<", "]<]minimax[>[<")},
}

// transcript draws a model's whole text, and the story that it tells.
func transcript(t *rapid.T, format string) (string, story) {
	words := rapid.StringMatching(`[a-zé海][a-z海🌊<>|{}, ]{0,12}[a-z]`)
	g, told := grammars[format], story{Ending: "stop"}
	var text strings.Builder
	// A thought with no opener is one that the prompt opened, so it cannot be absent.
	if g.thought != "" && (strings.HasPrefix(g.thought, "%s") || rapid.Bool().Draw(t, "thinks")) {
		told.Thought = words.Draw(t, "thought")
		fmt.Fprintf(&text, g.thought, told.Thought)
	}
	told.Answer = words.Draw(t, "answer")
	fmt.Fprintf(&text, g.answer, told.Answer)
	if g.call != "" && rapid.Bool().Draw(t, "calls") {
		port := words.Draw(t, "port")
		fmt.Fprintf(&text, g.call, port)
		told.Calls, told.Ending = []string{callText("tide", fmt.Sprintf(`{"port":%q,"days":2}`, port))}, "call"
	}
	return text.String(), told
}

var endings = map[string]string{
	"stop":   `{"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":4}}` + "\n\ndata: [DONE]",
	"length": `{"choices":[{"finish_reason":"length"}]}` + "\n\ndata: [DONE]",
	"filter": `{"choices":[{"finish_reason":"content_filter"}]}` + "\n\ndata: [DONE]",
	"bare":   `[DONE]`,
	"error":  `{"error":{"message":"boom"}}`,
	"lost":   `{"choices":[]}`,
}

// capture sends text in pieces of drawn lengths.
func capture(t *rapid.T, text, ending string) string {
	var out strings.Builder
	for rest := []rune(text); len(rest) > 0; {
		n := min(rapid.IntRange(1, 24).Draw(t, "chunk"), len(rest))
		fmt.Fprintf(&out, `data: {"choices":[{"delta":{"content":%s}}]}`+"\n\n", events.JSON(string(rest[:n])))
		rest = rest[n:]
	}
	return out.String() + "data: " + endings[ending] + "\n\n"
}

// A story is what a client learns from a reply, in any dialect.
type story struct {
	Thought, Answer string
	Calls           []string
	Ending          string
	OutputTokens    int
}

// callText returns arguments that are not an object as {}, as Messages must.
func callText(name, arguments string) string {
	fields := map[string]json.RawMessage{}
	_ = json.Unmarshal([]byte(arguments), &fields)
	return name + string(events.JSON(fields))
}

var endingWords = map[string]string{
	"stop": "stop", "tool_calls": "call", "length": "cut", "content_filter": "filter",
	"end_turn": "stop", "tool_use": "call", "max_tokens": "cut", "refusal": "filter",
}

func runDerender(t require.TestingT, as string, stream bool, format, capture string) (reply Derendered, frames []sse.Event) {
	job := Derendering{Request: []byte(requests[as]), Capture: strings.NewReader(capture), Parser: format, As: as, Stream: stream}
	reply, err := job.Run()
	require.NoError(t, err)
	for reader := sse.NewReader(bytes.NewReader(reply.Body)); stream; {
		frame, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if string(frame.Data) != sse.Done {
			frames = append(frames, sse.Event{Name: frame.Name, Data: slices.Clone(frame.Data)})
		}
	}
	return reply, frames
}

func responsesStory(t require.TestingT, stream bool, format, capture string) (s story) {
	reply, frames := runDerender(t, "responses", stream, format, capture)
	r := &events.Response{}
	if stream {
		var log []events.Event
		for _, frame := range frames {
			log = append(log, events.Event{Type: events.EventType(frame.Name), Data: frame.Data})
		}
		var err error
		r, err = testkit.CheckLog(log)
		require.NoError(t, err)
	} else {
		require.NoError(t, json.Unmarshal(reply.Body, r))
	}
	s.Ending = "stop"
	for _, item := range r.Output {
		switch item.Type {
		case events.Reasoning:
			s.Thought += item.Text()
		case events.Message:
			s.Answer += item.Text()
		default:
			require.True(t, item.Status != events.Completed || json.Valid([]byte(item.Arguments)), "half a call is completed: %s", item.Arguments)
			s.Calls, s.Ending = append(s.Calls, callText(item.Name, item.Arguments)), "call"
		}
	}
	switch {
	case r.Status == events.Failed:
		return story{Ending: "error"}
	case r.IncompleteDetails != nil && r.IncompleteDetails.Reason == "content_filter":
		s.Ending = "filter"
	case r.Status == events.Incomplete:
		s.Ending = "cut"
	}
	if r.Usage != nil {
		s.OutputTokens = r.Usage.OutputTokens
	}
	return s
}

// chatStory reads the stream with OpenAI's own accumulator.
func chatStory(t require.TestingT, stream bool, format, capture string) (s story) {
	reply, frames := runDerender(t, "chat", stream, format, capture)
	if reply.Status != http.StatusOK || stream && bytes.HasPrefix(frames[len(frames)-1].Data, []byte(`{"error"`)) {
		require.NotContains(t, string(reply.Body), `"finish_reason":"`)
		return story{Ending: "error"}
	}
	thought := func(raw string) string {
		var fields struct {
			Thought string `json:"reasoning_content"`
		}
		require.NoError(t, json.Unmarshal([]byte(raw), &fields))
		return fields.Thought
	}
	var sum openai.ChatCompletionAccumulator
	for _, frame := range frames {
		var chunk openai.ChatCompletionChunk
		require.NoError(t, json.Unmarshal(frame.Data, &chunk))
		require.True(t, sum.AddChunk(chunk))
		for _, choice := range chunk.Choices {
			s.Thought += thought(choice.Delta.RawJSON())
		}
	}
	if stream {
		require.Equal(t, 1, bytes.Count(reply.Body, []byte(`"finish_reason":"`)))
		require.Equal(t, 1, bytes.Count(reply.Body, []byte(`"usage":`)))
	} else {
		require.NoError(t, json.Unmarshal(reply.Body, &sum.ChatCompletion))
		s.Thought = thought(sum.Choices[0].Message.RawJSON())
	}
	choice := sum.Choices[0]
	for _, call := range choice.Message.ToolCalls {
		s.Calls = append(s.Calls, callText(call.Function.Name, call.Function.Arguments))
	}
	s.Answer, s.Ending, s.OutputTokens = choice.Message.Content, endingWords[choice.FinishReason], int(sum.Usage.CompletionTokens)
	return s
}

// messagesStory reads the stream with Anthropic's own accumulator.
func messagesStory(t require.TestingT, stream bool, format, capture string) (s story) {
	reply, frames := runDerender(t, "messages", stream, format, capture)
	if reply.Status != http.StatusOK || stream && frames[len(frames)-1].Name == "error" {
		require.NotContains(t, string(reply.Body), `"stop_reason":"`)
		return story{Ending: "error"}
	}
	var message anthropic.Message
	for _, frame := range frames {
		var event anthropic.MessageStreamEventUnion
		require.NoError(t, json.Unmarshal(frame.Data, &event))
		require.NoError(t, message.Accumulate(event))
	}
	if !stream {
		require.NoError(t, json.Unmarshal(reply.Body, &message))
	}
	for _, block := range message.Content {
		s.Thought += block.Thinking
		s.Answer += block.Text
		if block.Type == "tool_use" {
			s.Calls = append(s.Calls, callText(block.Name, string(block.Input)))
		}
	}
	s.Ending, s.OutputTokens = endingWords[string(message.StopReason)], int(message.Usage.OutputTokens)
	return s
}

func TestAnyChunkingGivesTheSameItems(t *testing.T) {
	for _, format := range rawformat.Names() {
		t.Run(format, func(t *testing.T) {
			testkit.Check(t, 40, func(t *rapid.T) {
				text, want := transcript(t, format)
				want.OutputTokens = 4
				require.Equal(t, want, responsesStory(t, true, format, capture(t, text, "stop")))
			})
		})
	}
}

func TestACutAtAnyByteGivesOneEndingInAllSixViews(t *testing.T) {
	for _, format := range rawformat.Names() {
		t.Run(format, func(t *testing.T) {
			testkit.Check(t, 30, func(t *rapid.T) {
				text, _ := transcript(t, format)
				// Drawn numbers lean small, and the calls are at the end.
				text = strings.ToValidUTF8(text[:len(text)-rapid.IntRange(0, len(text)).Draw(t, "cut")], "")
				stream := capture(t, text, rapid.SampledFrom([]string{"length", "stop", "bare", "filter", "error", "lost"}).Draw(t, "ending"))
				want := responsesStory(t, true, format, stream)
				require.Equal(t, want, responsesStory(t, false, format, stream))
				for _, streamed := range []bool{false, true} {
					require.Equal(t, want, chatStory(t, streamed, format, stream))
					require.Equal(t, want, messagesStory(t, streamed, format, stream))
				}
			})
		})
	}
}

func TestInterleavedCallsBecomeSeparateBlocks(t *testing.T) {
	var stream strings.Builder
	for _, fragment := range []string{
		`0,"function":{"name":"tide","arguments":"{\"days\":"}`, `1,"function":{"name":"tide","arguments":"{\"days\":"}`,
		`0,"function":{"arguments":"1}"}`, `1,"function":{"arguments":"2}"}`,
	} {
		stream.WriteString(`data: {"choices":[{"delta":{"tool_calls":[{"index":` + fragment + "}]}}]}\n\n")
	}
	capture := stream.String() + "data: " + endings["stop"]
	want := story{Calls: []string{`tide{"days":1}`, `tide{"days":2}`}, Ending: "call", OutputTokens: 4}
	require.Equal(t, want, chatStory(t, true, "", capture))
	require.Equal(t, want, messagesStory(t, true, "", capture))
	require.Equal(t, want, messagesStory(t, false, "", capture))
}
