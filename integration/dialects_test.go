package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func openAI(server *rig.Process) *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(server.URL+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0)))
}

func claude(server *rig.Process) *anthropic.Client {
	return new(anthropic.NewClient(
		anthropicoption.WithBaseURL(server.URL), anthropicoption.WithAPIKey("unused"), anthropicoption.WithMaxRetries(0),
	))
}

func TestDialects(t *testing.T) {
	t.Parallel()
	server, engine, _ := serve(t, func(call *testkit.Call) {
		switch {
		case call.Last("tool") != "":
			call.Say("High at " + call.Last("tool"))
			call.Raw(`data: {"choices":[{"finish_reason":"stop","stop_reason":"END"}]}` + "\n\n")
		case call.Last("user") == "overflow":
			call.Refuse(400, `{"error":{"message":"maximum context length is 8"}}`)
		default:
			call.Think("Need data.")
			call.Say("Checking", " now.")
			call.ToolCall(0, "tide", `{"port":"Oban"}`)
			call.Finish("stop", 5)
		}
	})

	t.Run("OpenAI's SDK runs a tool loop with two choices", func(t *testing.T) {
		request := openai.ChatCompletionNewParams{
			Model: testkit.Model, N: openai.Int(2), Seed: openai.Int(7),
			Messages:      []openai.ChatCompletionMessageParamUnion{openai.UserMessage("tide?")},
			Tools:         []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "tide"})},
			StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
		}
		var sum openai.ChatCompletionAccumulator
		stream := openAI(server).Chat.Completions.NewStreaming(t.Context(), request)
		for stream.Next() {
			require.True(t, sum.AddChunk(stream.Current()))
		}
		require.NoError(t, stream.Err())
		require.Len(t, sum.Choices, 2)
		for _, choice := range sum.Choices {
			require.Equal(t, "tool_calls", choice.FinishReason)
			require.Equal(t, "Checking now.", choice.Message.Content)
			require.Equal(t, `{"port":"Oban"}`, choice.Message.ToolCalls[0].Function.Arguments)
		}
		usage := sum.Usage
		require.Equal(t, []int64{9, 4, 10}, []int64{usage.PromptTokens, usage.PromptTokensDetails.CachedTokens, usage.CompletionTokens})
		require.NotEqual(t, engine.Calls()[0].Body, engine.Calls()[1].Body, "each choice has its own seed")

		call := sum.Choices[0].Message
		request.N, request.Messages = openai.Int(1), append(request.Messages, call.ToParam(), openai.ToolMessage("six", call.ToolCalls[0].ID))
		answer, err := openAI(server).Chat.Completions.New(t.Context(), request)
		require.NoError(t, err)
		require.Equal(t, "High at six", answer.Choices[0].Message.Content)
	})

	t.Run("Anthropic's SDK runs a tool loop", func(t *testing.T) {
		request := anthropic.MessageNewParams{
			Model: testkit.Model, MaxTokens: 2000, StopSequences: []string{"END"}, Thinking: anthropic.ThinkingConfigParamOfEnabled(1024),
			Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("tide?"))},
			Tools:    []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{Name: "tide"}}},
		}
		var sum anthropic.Message
		stream := claude(server).Messages.NewStreaming(t.Context(), request)
		for stream.Next() {
			require.NoError(t, sum.Accumulate(stream.Current()))
		}
		require.NoError(t, stream.Err())
		require.Equal(t, anthropic.StopReasonToolUse, sum.StopReason)
		require.Equal(t, "Need data.", sum.Content[0].Thinking)
		require.Equal(t, "Checking now.", sum.Content[1].Text)
		require.Equal(t, `{"port":"Oban"}`, string(sum.Content[2].Input))
		require.Equal(t, []int64{5, 4, 5}, []int64{sum.Usage.InputTokens, sum.Usage.CacheReadInputTokens, sum.Usage.OutputTokens})

		toolResult := anthropic.NewToolResultBlock(sum.Content[2].ID, "six", false)
		request.Messages = append(request.Messages, sum.ToParam(), anthropic.NewUserMessage(toolResult))
		answer, err := claude(server).Messages.New(t.Context(), request)
		require.NoError(t, err)
		require.Equal(t, "High at six", answer.Content[0].Text)
		require.Equal(t, "stop_sequence", string(answer.StopReason))
		require.Equal(t, "END", answer.StopSequence)
	})

	c := server.For(t)
	ask := func(text, fields string) string {
		return fmt.Sprintf(`{"model":"scripted","max_tokens":9,"messages":[{"role":"user","content":%q}]%s}`, text, fields)
	}
	for _, route := range []string{"/v1/chat/completions", "/v1/messages?beta=true"} {
		for fields, status := range map[string]int{"": 404, `,"store":true`: 200} {
			id := c.Do("POST", route, ask("hi", fields)).Header.Get("x-respool-response-id")
			require.True(t, events.IsResponseID(id))
			require.Equal(t, status, c.Do("GET", "/v1/responses/"+id, "").Status, route+fields)
		}
		overflow := c.Do("POST", route, ask("overflow", "")).Fault()
		want := rig.Fault{Type: "invalid_request_error", Code: "context_length_exceeded", Param: "messages", Message: overflow.Message}
		require.Equal(t, want, overflow)
	}
	require.NotContains(t, string(c.Do("POST", "/v1/v1/messages", ask("hi", "")).Body), "Need data", "thinking was not asked for")
	require.Equal(t, "not_found_error", c.Do("POST", "/v1/messages", strings.Replace(ask("hi", ""), "scripted", "absent", 1)).Fault().Type)
	uncounted := c.Do("POST", "/v1/messages/count_tokens", ask(strings.Repeat("long ", 300_000), ""))
	require.Contains(t, uncounted.Fault().Message, "cannot count tokens")
	prefill := `{"model":"scripted","max_tokens":9,"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":"It"}]}`
	require.Contains(t, c.Do("POST", "/v1/messages", prefill).Fault().Message, "cannot continue")

	t.Run("derender", func(t *testing.T) {
		capture, err := os.ReadFile(rig.Fixture(t, "engines/llama-chat-cut-call.sse"))
		require.NoError(t, err)
		request := filepath.Join(t.TempDir(), "request.json")
		require.NoError(t, os.WriteFile(request, []byte("\xef\xbb\xbf"+ask("hi", "")), 0o600))
		saved := "HTTP/1.1 200 OK\r\n\r\n" + strings.ReplaceAll(string(capture), "\n", "\r\n")
		for as, want := range map[string]string{
			"responses": `"status":"incomplete"`, "chat": `"finish_reason":"length"`, "messages": `"stop_reason":"max_tokens"`,
		} {
			require.Contains(t, rig.Run(t, saved, "derender", "--request", request, "--as", as, "--stream").Stdout, want)
			body := fmt.Sprintf(`{"request":%s,"as":%q,"capture":%s}`, ask("hi", ""), as, events.JSON(string(capture)))
			require.Contains(t, string(server.For(t).Do("POST", "/v1/derender", body).Body), want)
		}
		mistake := rig.Run(t, "not a stream", "derender", "--request", request)
		require.Equal(t, 1, mistake.Code)
		require.Contains(t, mistake.Stderr, "holds no chunk")
	})
}
