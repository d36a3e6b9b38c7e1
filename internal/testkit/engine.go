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

	kind   string
	script func(*Turn)

	mu    sync.Mutex
	turns []*Turn
}

// NewEngine serves until the test ends. Kind is its owned_by, and script plays each request.
func NewEngine(t testing.TB, kind string, script func(*Turn)) *Engine {
	e := &Engine{kind: kind, script: script}
	server := httptest.NewServer(e)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	e.URL = server.URL
	return e
}

// Turns gives the generation requests so far.
func (e *Engine) Turns() []*Turn {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.turns
}

func (e *Engine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case e.Loading.Load():
		http.Error(w, `{"error":{"code":503,"message":"Loading model","type":"unavailable_error"}}`, http.StatusServiceUnavailable)
	case r.URL.Path == "/v1/models":
		fmt.Fprintf(w, `{"data":[{"id":%q,"owned_by":%q}]}`, Model, e.kind)
	case r.URL.Path == "/v1/chat/completions":
		turn := &Turn{Header: r.Header, Gone: r.Context().Done(), w: w}
		turn.Body, _ = io.ReadAll(r.Body) // a cut body fails to decode
		if err := json.Unmarshal(turn.Body, &turn.Request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		e.mu.Lock()
		turn.Number, e.turns = len(e.turns), append(e.turns, turn)
		e.mu.Unlock()
		e.script(turn)
	default:
		http.NotFound(w, r)
	}
}

// A Turn is one request to a scripted engine, and the means to answer it.
type Turn struct {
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

// Last gives the text of the last message of a role.
func (t *Turn) Last(role string) (text string) {
	for _, message := range t.Request.Messages {
		if message.Role == role {
			_ = json.Unmarshal(message.Content, &text) // content with images has no plain text
		}
	}
	return text
}

// Raw sends bytes as they are.
func (t *Turn) Raw(text string) {
	t.w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(t.w, text) // Gone tells of a caller that has left
	_ = http.NewResponseController(t.w).Flush()
}

// Delta sends a chunk with this JSON as its delta.
func (t *Turn) Delta(delta string) {
	t.Raw(`data: {"choices":[{"index":0,"delta":` + delta + "}]}\n\n")
}

// Say sends answer text, one chunk each.
func (t *Turn) Say(texts ...string) {
	for _, text := range texts {
		t.Delta(fmt.Sprintf(`{"content":%s}`, events.JSON(text)))
	}
}

// Think sends reasoning.
func (t *Turn) Think(text string) {
	t.Delta(fmt.Sprintf(`{"reasoning_content":%s}`, events.JSON(text)))
}

// Call sends a tool call, or the start of one.
func (t *Turn) Call(index int, name, arguments string) {
	t.Delta(fmt.Sprintf(`{"tool_calls":[{"index":%d,"function":{"name":%q,"arguments":%s}}]}`, index, name, events.JSON(arguments)))
}

// Finish ends the stream properly. The prompt always counts 9 tokens, 4 of them cached.
func (t *Turn) Finish(reason string, tokens int) {
	t.Raw(fmt.Sprintf(`data: {"choices":[{"index":0,"delta":{},"finish_reason":%q}]}`+"\n\n"+
		`data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":4}}}`+"\n\n"+
		"data: [DONE]\n\n", reason, tokens))
}

// Refuse answers with an HTTP error.
func (t *Turn) Refuse(status int, body string) { http.Error(t.w, body, status) }

// Drop breaks the connection, and does not return.
func (t *Turn) Drop() { panic(http.ErrAbortHandler) }

// Await reports true once gate is closed, and false if the caller hangs up first.
func (t *Turn) Await(gate <-chan struct{}) bool {
	select {
	case <-gate:
		return true
	case <-t.Gone:
		return false
	}
}
