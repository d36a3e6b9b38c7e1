package testkit

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"respool/events"
)

// Model is the one name that a scripted engine serves. It is no model: it says
// what its script tells it to.
const Model = "scripted"

// An Engine is a scripted OpenAI-compatible server.
type Engine struct {
	URL string
	// Loading makes every route answer as llama-server does while it loads.
	Loading atomic.Bool
	// Context is the size of the context that the engine reports, in tokens. Zero is unknown.
	Context atomic.Int64

	kind   string
	script func(*Call)
	server *httptest.Server

	mu    sync.Mutex
	calls []*Call
}

// NewEngine serves until the test ends. Kind is its owned_by, and script plays each request.
func NewEngine(t testing.TB, kind string, script func(*Call)) *Engine {
	e := &Engine{kind: kind, script: script}
	e.server = httptest.NewServer(e)
	t.Cleanup(func() {
		e.DropAll()
		e.server.Close()
	})
	e.URL = e.server.URL
	return e
}

// DropAll breaks every connection, as the death of an engine's process does. A script may call it.
func (e *Engine) DropAll() { e.server.CloseClientConnections() }

// Calls returns the generation requests so far.
func (e *Engine) Calls() []*Call {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.calls
}

func (e *Engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case e.Loading.Load():
		http.Error(w, `{"error":{"code":503,"message":"Loading model","type":"unavailable_error"}}`, http.StatusServiceUnavailable)
	case r.URL.Path == "/v1/models":
		fmt.Fprintf(w, `{"data":[{"id":%q,"owned_by":%q,"max_model_len":%d}]}`, Model, e.kind, e.Context.Load())
	case r.URL.Path == "/v1/chat/completions":
		call := &Call{Header: r.Header, Gone: r.Context().Done(), w: w}
		call.Body, _ = io.ReadAll(r.Body) // a cut body fails to decode
		if err := json.Unmarshal(call.Body, &call.Request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		e.mu.Lock()
		call.Number = len(e.calls)
		e.calls = append(e.calls, call)
		e.mu.Unlock()
		e.script(call)
	default:
		http.NotFound(w, r)
	}
}

// A Call is one request to a scripted engine, and the means to answer it.
type Call struct {
	// Number counts the engine's requests from zero.
	Number  int
	Header  http.Header
	Body    []byte
	Request struct {
		Model     string `json:"model"`
		MaxTokens int    `json:"max_tokens"`
		Messages  []struct {
			Role    string          `json:"role"`
			Content json.RawMessage `json:"content"`
		} `json:"messages"`
	}
	// Gone closes when the caller hangs up, or the script returns.
	Gone <-chan struct{}

	w http.ResponseWriter
}

// Last returns the text of the last message of a role.
func (c *Call) Last(role string) (text string) {
	for _, message := range c.Request.Messages {
		if message.Role == role {
			_ = json.Unmarshal(message.Content, &text) // content with images has no plain text
		}
	}
	return text
}

// Raw sends bytes as they are.
func (c *Call) Raw(text string) {
	c.w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(c.w, text) // a script learns from Gone that the caller has left
	_ = http.NewResponseController(c.w).Flush()
}

// Delta sends a chunk with this JSON as its delta.
func (c *Call) Delta(delta string) {
	c.Raw(`data: {"choices":[{"index":0,"delta":` + delta + "}]}\n\n")
}

// Say sends answer text, one chunk each.
func (c *Call) Say(texts ...string) {
	for _, text := range texts {
		c.Delta(fmt.Sprintf(`{"content":%s}`, events.JSON(text)))
	}
}

// Think sends reasoning.
func (c *Call) Think(text string) {
	c.Delta(fmt.Sprintf(`{"reasoning_content":%s}`, events.JSON(text)))
}

// ToolCall sends a tool call, or the start of one.
func (c *Call) ToolCall(index int, name, arguments string) {
	c.Delta(fmt.Sprintf(`{"tool_calls":[{"index":%d,"function":{"name":%q,"arguments":%s}}]}`, index, name, events.JSON(arguments)))
}

// Finish ends the stream properly. The prompt always counts 9 tokens, 4 of them cached.
func (c *Call) Finish(reason string, tokens int) {
	c.Raw(fmt.Sprintf(`data: {"choices":[{"index":0,"delta":{},"finish_reason":%q}]}`+"\n\n"+
		`data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":4}}}`+"\n\n"+
		"data: [DONE]\n\n", reason, tokens))
}

// Refuse answers with an HTTP error.
func (c *Call) Refuse(status int, body string) { http.Error(c.w, body, status) }

// TurnAway answers as an engine that has no room. An empty retryAfter leaves that header out.
func (c *Call) TurnAway(status int, retryAfter string) {
	if retryAfter != "" {
		c.w.Header().Set("Retry-After", retryAfter)
	}
	c.Refuse(status, `{"error":{"message":"Too many requests."}}`)
}

// Drop breaks the connection, and does not return.
func (c *Call) Drop() { panic(http.ErrAbortHandler) }

// Await reports true once gate is closed, and false if the caller hangs up first.
func (c *Call) Await(gate <-chan struct{}) bool {
	select {
	case <-gate:
		return true
	case <-c.Gone:
		return false
	}
}
