package gpu

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
)

// A reply is a scripted engine's answer to one request. A zero status is 200.
type reply struct {
	status int
	body   string
}

// A script answers a request's body.
type script func(body string) reply

// routes maps a path, with its query if it has one, to its script. Any other path is a 404.
type routes map[string]script

const chatRoute = "/v1/chat/completions"

func always(body string) script { return func(string) reply { return reply{body: body} } }

func refusal(status int, message string) reply {
	return reply{status, fmt.Sprintf(`{"error":{"message":%s}}`, events.JSON(message))}
}

func capture(t *testing.T, name string) string {
	data, err := os.ReadFile("../testdata/engines/" + name)
	require.NoError(t, err)
	return string(data)
}

// stream returns a whole stream. Each piece is a kind of delta, a colon and its text.
func stream(pieces ...string) reply {
	choices := map[string]string{
		"text":      `{"delta":{"content":%s}}`,
		"reasoning": `{"delta":{"reasoning_content":%s}}`,
		"call":      `{"delta":{"tool_calls":[{"index":0,"function":{"name":"a","arguments":%s}}]}}`,
		"finish":    `{"finish_reason":%s}`,
	}
	var body strings.Builder
	for _, piece := range pieces {
		kind, text, _ := strings.Cut(piece, ":")
		fmt.Fprintf(&body, `data: {"choices":[`+choices[kind]+"]}\n\n", events.JSON(text))
	}
	return reply{body: body.String() + "data: [DONE]\n\n"}
}

// A scriptedEngine is an Engine whose server plays scripts.
type scriptedEngine struct {
	*Engine
	t      *testing.T
	header http.Header

	mu     sync.Mutex
	bodies map[string][]string
}

func newScriptedEngine(t *testing.T, config Config, scripts routes) *scriptedEngine {
	e := &scriptedEngine{t: t, bodies: map[string][]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut body matches no script's expectation
		answer := reply{status: http.StatusNotFound}
		e.mu.Lock()
		e.bodies[r.URL.RequestURI()] = append(e.bodies[r.URL.RequestURI()], string(body))
		if script := scripts[r.URL.RequestURI()]; script != nil {
			answer = script(string(body))
		}
		for name, values := range e.header {
			w.Header()[name] = values
		}
		e.mu.Unlock()
		w.WriteHeader(max(answer.status, http.StatusOK))
		_, _ = io.WriteString(w, answer.body)
	}))
	t.Cleanup(server.Close)
	config.URL, config.Timeout = server.URL, time.Minute
	var err error
	e.Engine, err = New(config)
	require.NoError(t, err)
	return e
}

// requests returns the bodies that a route has been sent.
func (e *scriptedEngine) requests(route string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.bodies[route]
}

// generate returns the deltas in the form that stream takes, without usage. A problem has its code for its text.
func (e *scriptedEngine) generate(model events.Model, prompt *events.Prompt) (pieces []string) {
	e.Generate(e.t.Context(), model, prompt, func(d events.Delta) {
		if d.Problem != nil {
			d.Text = d.Problem.Code
		}
		if d.Kind != events.KindUsage {
			pieces = append(pieces, d.Kind.String()+":"+d.Text)
		}
	}, nil)
	return pieces
}

func (e *scriptedEngine) probe() Offer {
	offer, err := e.Probe(e.t.Context())
	require.NoError(e.t, err)
	return offer
}

func said(role events.Role, text string) events.Item {
	return events.Item{Type: events.Message, Role: role, Content: []events.Part{{Type: events.InputText, Text: text}}}
}

// promptOf returns a prompt of the newest fold version, with these fields in its request. Without items the user says "hi".
func promptOf(t *testing.T, fields string, items ...events.Item) *events.Prompt {
	prompt := &events.Prompt{FoldVersion: foldversion.Newest, Items: items}
	if items == nil {
		prompt.Items = []events.Item{said(events.User, "hi")}
	}
	require.NoError(t, json.Unmarshal([]byte("{"+fields+"}"), &prompt.Request))
	return prompt
}
