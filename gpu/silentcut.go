package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"respool/events"
	"respool/internal/chatstream"
)

// leastContext is assumed of a model that is not loaded. It is the lowest default that Ollama has had.
const leastContext = 2048

// refuseSilentCut returns the engine's own refusal of a prompt that its chat route would cut without a word.
//
// Only Ollama's native route can be told not to cut. So a prompt that may be too long is first
// sent there, for one token. The engine caches the prompt, and does not read it a second time.
func (g generation) refuseSilentCut(ctx context.Context, chat *chatRequest) error {
	request := events.JSON(newNativeRequest(chat))
	// A token has at least one byte. The other half of the context is for what the template adds.
	if 2*len(request) < g.loadedContext(ctx) {
		return nil
	}
	err := g.engine.call(ctx, "/api/chat", request, nil)
	if failure, answered := errors.AsType[*chatstream.StatusError](err); answered && isOverflow(failure.Delta().Problem) {
		return failure
	}
	// The real request will meet any other problem too.
	return nil
}

// loadedContext returns the size of the context with which the model is loaded.
func (g generation) loadedContext(ctx context.Context) int {
	var loaded struct {
		Models []struct {
			Name    string `json:"name"`
			Context int    `json:"context_length"`
		} `json:"models"`
	}
	_ = g.engine.call(ctx, "/api/ps", nil, &loaded) // without an answer, no model is known to be loaded
	for _, model := range loaded.Models {
		if model.Name == g.model.SourceName() && model.Context > 0 {
			return model.Context
		}
	}
	return leastContext
}

// A nativeRequest is the body of Ollama's /api/chat.
type nativeRequest struct {
	Model    string          `json:"model"`
	Messages []nativeMessage `json:"messages"`
	Tools    []tool          `json:"tools,omitzero"`
	Think    *bool           `json:"think,omitzero"`
	Stream   bool            `json:"stream"`
	Truncate bool            `json:"truncate"`
	Options  struct {
		MaxTokens int `json:"num_predict"`
	} `json:"options"`
}

type nativeMessage struct {
	Role     string       `json:"role"`
	Content  string       `json:"content"`
	Thinking string       `json:"thinking,omitzero"`
	Images   []string     `json:"images,omitzero"`
	Calls    []nativeCall `json:"tool_calls,omitzero"`
	CallID   string       `json:"tool_call_id,omitzero"`
	ToolName string       `json:"tool_name,omitzero"`
}

type nativeCall struct {
	ID       string `json:"id"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

// newNativeRequest converts a chat request as Ollama's own chat route does, so that both have the same prompt.
func newNativeRequest(chat *chatRequest) nativeRequest {
	request := nativeRequest{Model: chat.Model, Tools: chat.Tools}
	request.Options.MaxTokens = 1
	if chat.ReasoningEffort == events.NoReasoning {
		request.Think = new(false)
	}
	toolNames := map[string]string{}
	for _, m := range chat.Messages {
		if m.Content.parts != nil {
			request.Messages = append(request.Messages, nativeParts(m)...)
			continue
		}
		native := nativeMessage{
			Role: m.Role, Content: m.Content.text, Thinking: m.ReasoningContent, CallID: m.CallID, ToolName: toolNames[m.CallID],
		}
		for _, call := range m.Calls {
			toolNames[call.ID] = call.Function.Name
			converted := nativeCall{ID: call.ID}
			converted.Function.Name, converted.Function.Arguments = call.Function.Name, json.RawMessage(call.Function.Arguments)
			native.Calls = append(native.Calls, converted)
		}
		request.Messages = append(request.Messages, native)
	}
	return request
}

// nativeParts returns a message for each part of one that has images.
func nativeParts(m message) (messages []nativeMessage) {
	for _, part := range m.Content.parts {
		if part.Image == nil {
			messages = append(messages, nativeMessage{Role: m.Role, Content: *part.Text})
			continue
		}
		_, base64Data, _ := strings.Cut(part.Image.URL, ",")
		messages = append(messages, nativeMessage{Role: m.Role, Images: []string{base64Data}})
	}
	return messages
}
