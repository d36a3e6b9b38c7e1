package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"

	"respool/events"
)

// startFleet starts a respool with one engine for each handler of Chat Completions.
// The engines pose as vLLM, because respool pauses a run only on a kind of engine that can continue it.
func (b *bench) startFleet(ctx context.Context, engines []http.Handler, slots int, flags ...string) error {
	flags = slices.Concat(flags, []string{"--concurrency", strconv.Itoa(slots), "--pprof"})
	for _, engine := range engines {
		server := httptest.NewServer(engineRoutes("vllm", engine))
		b.cleanups = append(b.cleanups, func() {
			server.CloseClientConnections()
			server.Close()
		})
		flags = append(flags, "--engine", server.URL)
	}
	return b.startRespool(ctx, flags...)
}

// A question is a streamed request for a slotEngine.
type question struct {
	Model           string    `json:"model"`
	Input           []message `json:"input"`
	MaxOutputTokens int       `json:"max_output_tokens"`
	ServiceTier     string    `json:"service_tier,omitzero"`
	Stream          bool      `json:"stream"`
}

func newQuestion(outputTokens int, texts ...string) question {
	q := question{Model: model, MaxOutputTokens: outputTokens, Stream: true}
	for _, text := range texts {
		q.Input = append(q.Input, message{Role: "user", Content: text})
	}
	return q
}

// An answer is what a client measured of one response.
type answer struct {
	firstToken time.Duration
	usage      events.Usage
}

// ask streams a response, and checks that its deltas and its final text are exactly the engine's answer.
func (t *target) ask(ctx context.Context, q question) (answer, error) {
	prompt, _ := (&call{Messages: q.Input}).texts()
	want := words(answerSeed(prompt), q.MaxOutputTokens*wordBytes)
	body := string(events.JSON(q))
	asked := time.Now()
	reply, err := open(ctx, http.MethodPost, t.url+"/v1/responses", body)
	if err != nil {
		return answer{}, err
	}
	defer reply.Close()
	return readAnswer(reply, asked, want)
}

func readAnswer(stream io.Reader, asked time.Time, want string) (answer, error) {
	var (
		a        answer
		streamed strings.Builder
		last     *events.Response
	)
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !isData || string(data) == "[DONE]" {
			continue
		}
		var event struct {
			Delta    string           `json:"delta"`
			Response *events.Response `json:"response"`
		}
		if err := json.Unmarshal(data, &event); err != nil {
			return a, err
		}
		if event.Delta != "" && streamed.Len() == 0 {
			a.firstToken = time.Since(asked)
		}
		streamed.WriteString(event.Delta)
		last = event.Response
	}
	switch {
	case lines.Err() != nil:
		return a, lines.Err()
	case last == nil:
		return a, errors.New("a stream closed with no ending")
	case last.Status != events.Incomplete || last.Usage == nil || len(last.Output) != 1:
		return a, fmt.Errorf("a response did not end at its budget with one message: %.600s", events.JSON(last))
	case streamed.String() != want || last.Output[0].Text() != want:
		return a, fmt.Errorf("%s streamed %q and ended with %q, but the engine's answer is %q",
			last.ID, &streamed, last.Output[0].Text(), want)
	}
	a.usage = *last.Usage
	return a, nil
}

// firstTokenTime returns a quantile of the answers' times to the first token, in milliseconds.
func firstTokenTime(answers []answer, q float64) float64 {
	var times []time.Duration
	for _, a := range answers {
		times = append(times, a.firstToken)
	}
	return milliseconds(quantile(times, q))
}
