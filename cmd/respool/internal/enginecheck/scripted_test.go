package enginecheck

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/projector/fold"
)

// A request is what the scripts read of a chat request.
type request struct {
	Text       string
	MaxTokens  int               `json:"max_tokens"`
	Stop       []string          `json:"stop"`
	Tools      []json.RawMessage `json:"tools"`
	ToolChoice json.RawMessage   `json:"tool_choice"`
	Format     json.RawMessage   `json:"response_format"`
	Salt       string            `json:"cache_salt"`
	Effort     string            `json:"reasoning_effort"`
}

// A token is one chunk of a scripted reply. It belongs to a call if it names a tool.
type token struct {
	kind       events.DeltaKind
	tool, text string
}

func tokens(kind events.DeltaKind, tool string, texts ...string) []token {
	var list []token
	for _, text := range texts {
		list = append(list, token{kind, tool, text})
	}
	return list
}

func words(texts ...string) []token { return tokens(events.KindText, "", texts...) }

func callOf(tool string) []token {
	return tokens(events.KindCall, tool, `{"port":`, `"Bre`, `st"`, `}`)
}

// A play is one scripted reply, before it is sent.
type play struct {
	request
	// number counts the engine's calls from zero.
	number        int
	tokens        []token
	finish        string
	input, cached int
	// miscount is added to the number of output tokens that is reported.
	miscount int
	// refusal, unless it is empty, is sent as a 400 instead.
	refusal string
}

// honestTokens is what an engine that honours every field would generate, before any budget or stop sequence.
func honestTokens(r request) []token {
	switch {
	case bytes.Contains(r.ToolChoice, []byte(weatherTool)):
		return callOf(weatherTool)
	case len(r.Tools) > 0:
		return callOf(tideTool)
	case r.Format != nil:
		return words(`{"city":`, `"Par`, `is"`, `}`)
	case strings.Contains(r.Text, "17 times"):
		return append(tokens(events.KindReasoning, "", "Multiply", " them."), words("391", ".")...)
	case strings.Contains(r.Text, "Python"):
		var list []token
		for line := range 30 {
			list = append(list, words(fmt.Sprintf("line%d", line), "\n")...)
		}
		return list
	}
	return words("The", " capital", " is", " Paris", ".")
}

// limit applies the request's budget and stop sequence.
func (p *play) limit() {
	if p.MaxTokens > 0 && len(p.tokens) >= p.MaxTokens {
		p.tokens, p.finish = p.tokens[:p.MaxTokens], "length"
	}
	var text string
	for _, t := range p.tokens {
		text += t.text
	}
	for _, stop := range p.Stop {
		if before, _, found := strings.Cut(text, stop); found {
			p.tokens, p.finish = words(before), "stop"
		}
	}
}

func (p *play) send(call *testkit.Call) {
	if p.refusal != "" {
		call.Refuse(400, fmt.Sprintf(`{"error":{"message":%s}}`, events.JSON(p.refusal)))
		return
	}
	tool := ""
	for _, t := range p.tokens {
		switch {
		case t.kind == events.KindText:
			call.Say(t.text)
		case t.kind == events.KindReasoning:
			call.Think(t.text)
		case t.tool != tool:
			tool = t.tool
			call.ToolCall(0, tool, t.text)
		default:
			call.ToolCall(0, "", t.text)
		}
	}
	call.Raw(fmt.Sprintf(`data: {"choices":[{"index":0,"delta":{},"finish_reason":%q}]}`+"\n\n", p.finish))
	const usage = `data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`
	call.Raw(fmt.Sprintf(usage+"\n\ndata: [DONE]\n\n", p.input, len(p.tokens)+p.miscount, p.cached))
}

// scriptedContext is the size of context that the scripted engine reports. Its tokens are words.
const scriptedContext = 500

// scripted starts an engine that is honest but for what fault changes in each reply, and returns its URL.
func scripted(t *testing.T, kind string, fault func(*play)) string {
	engine := testkit.NewEngine(t, kind, func(call *testkit.Call) {
		p := play{number: call.Number, finish: "stop", input: 9, cached: 4}
		_ = json.Unmarshal(call.Body, &p.request) // the engine has checked that it is JSON
		p.Text = call.Last("user")
		p.tokens = honestTokens(p.request)
		p.limit()
		if len(strings.Fields(p.Text)) > scriptedContext {
			p.refusal = "The prompt is too long."
		}
		fault(&p)
		p.send(call)
	})
	routes := http.NewServeMux()
	routes.Handle("/", engine)
	routes.HandleFunc("/v1/models", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"data":[{"id":%q,"owned_by":%s,"max_model_len":%d}]}`, testkit.Model, events.JSON(kind), scriptedContext)
	})
	routes.HandleFunc("/tokenize", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"count":9}`) })
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func noFault(*play) {}

func configFor(url string, only ...string) Config {
	return Config{
		URL: url, Only: only, MaxCuts: 64, MaxTokens: 100, TimeLimit: time.Minute, EngineTimeout: time.Minute, FoldVersion: fold.Newest,
	}
}

// report runs the battery, and checks that it returns ErrFalseClaims exactly if a check failed.
func report(t *testing.T, config Config) Report {
	t.Helper()
	var printed bytes.Buffer
	err := Run(t.Context(), config, &Output{To: &printed, JSON: true})
	var r Report
	require.NoError(t, json.Unmarshal(printed.Bytes(), &r), "Run returned %v", err)
	if r.Summary[Fails] > 0 {
		require.ErrorIs(t, err, ErrFalseClaims)
	} else {
		require.NoError(t, err)
	}
	return r
}
