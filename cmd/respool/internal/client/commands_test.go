package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
)

const testID = "resp_0123456789abcdef0123456789abcdef0123"

// frames writes a log that says the texts and completes.
func frames(texts ...string) (log []string) {
	add := func(p events.Payload) {
		p.Sequence = len(log)
		log = append(log, fmt.Sprintf("id: %d\nevent: %s\ndata: %s\n\n", p.Sequence, p.Type, events.JSON(&p)))
	}
	add(events.Payload{Type: events.ResponseInProgress})
	for _, text := range texts {
		add(events.Payload{Type: events.TextDelta, Delta: text})
	}
	add(events.Payload{Type: events.ResponseCompleted, Response: &events.Response{Status: events.Completed}})
	return log
}

// send writes part of a stream.
func send(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", streamType)
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func reply(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// rest is the part of a log that a request asks for.
func rest(log []string, r *http.Request) []string {
	after, _ := strconv.Atoi(r.URL.Query().Get("starting_after"))
	return log[after+1:]
}

type run struct {
	Command
	stdout, stderr bytes.Buffer
}

// against aims a command at a stand-in server, whose calls count from zero.
func against(t *testing.T, serve func(call int, w http.ResponseWriter, r *http.Request)) *run {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(int(calls.Add(1)-1), w, r) }))
	t.Cleanup(server.Close)
	r := &run{}
	config := Config{URL: server.URL, IdleTimeout: time.Minute, RetryFor: time.Minute}
	r.Command = Command{config, "respool", strings.NewReader(""), &r.stdout, &r.stderr}
	return r
}

func TestAStreamCutAtAnyByteLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	log := frames("né", "\x1b[0m\r\n")
	whole := strings.Join(log, "")
	var runs sync.WaitGroup
	// Within the terminal event's long JSON, one cut is like another.
	for cut := range len(whole) {
		if cut > len(whole)-len(log[len(log)-1])+60 && cut < len(whole)-4 {
			continue
		}
		r := against(t, func(call int, w http.ResponseWriter, r *http.Request) {
			if call == 0 {
				send(w, whole[:cut])
				panic(http.ErrAbortHandler)
			}
			send(w, strings.Join(rest(log, r), ""))
		})
		runs.Go(func() {
			assert.NoError(t, r.Tail(t.Context(), testID, -1), "cut at %d", cut)
			assert.Equal(t, "né\x1b[0m\r\n", r.stdout.String(), "cut at %d", cut)
		})
		if cut%100 == 0 {
			runs.Wait()
		}
	}
	runs.Wait()
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	log := frames("one ", "two")
	r := against(t, func(call int, w http.ResponseWriter, r *http.Request) {
		switch call {
		case 0:
			send(w, log[0]+log[1])
		case 1: // not even the headers
		default:
			send(w, strings.Join(log, "")) // as a proxy that drops the query would
			return
		}
		<-r.Context().Done()
	})
	r.IdleTimeout = 300 * time.Millisecond
	require.NoError(t, r.Tail(t.Context(), testID, -1))
	require.Equal(t, "one two", r.stdout.String())
	require.Contains(t, r.stderr.String(), "silent for 300ms; trying again\nreconnected\n")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestNeitherHeartbeatsNorASlowReaderAreSilence(t *testing.T) {
	t.Parallel()
	const limit = 500 * time.Millisecond
	log, blocked := frames("one"), make(chan struct{})
	beat := func(w http.ResponseWriter) {
		for tick, end := time.Tick(limit/25), time.Now().Add(3*limit/2); time.Now().Before(end); <-tick {
			send(w, ": keepalive\n")
		}
	}
	r := against(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		if assert.Zero(t, call) {
			beat(w)
			send(w, log[0]+log[1])
			beat(w)
			close(blocked)
		}
		send(w, log[2])
	})
	r.IdleTimeout = limit
	r.Stdout = writerFunc(func(p []byte) (int, error) {
		<-blocked
		return len(p), nil
	})
	require.NoError(t, r.Tail(t.Context(), testID, -1))
	require.Equal(t, "\ncompleted\n", r.stderr.String())
}

const oneModel = `{"data":[{"id":"m"}]}`

func TestACreateIsRepeatedUnderOneKey(t *testing.T) {
	t.Parallel()
	keys := make(chan string, 8)
	serve := func(call int, w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			keys <- r.Header.Get("Idempotency-Key")
			body, _ := io.ReadAll(r.Body)
			assert.JSONEq(t, `{"model":"m","input":"hi there","instructions":"Be brief.","max_output_tokens":7,"background":true}`, string(body))
		}
		switch call {
		case 0:
			reply(w, http.StatusOK, oneModel)
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			reply(w, http.StatusServiceUnavailable, `{"error":{"message":"No database."}}`)
		case 3:
			reply(w, http.StatusOK, `{"id":"`+testID+`"}`)
		default:
			send(w, strings.Join(frames("ok"), ""))
		}
	}
	for range 2 {
		r := against(t, serve)
		require.NoError(t, r.Ask(t.Context(), Question{Words: []string{"hi", "there"}, Instructions: "Be brief.", MaxOutputTokens: new(7)}))
		require.Contains(t, r.stderr.String(), "HTTP 503: No database; trying again")
	}
	sent := []string{<-keys, <-keys, <-keys, <-keys, <-keys, <-keys}
	require.Len(t, slices.Compact(sent), 2, "each ask has one key of its own")
}

func TestAnInterruptedCreateStillGivesItsID(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r := against(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		if call == 0 {
			reply(w, http.StatusOK, oneModel)
			return
		}
		interrupt()
		reply(w, http.StatusOK, `{"id":"`+testID+`"}`)
	})
	require.ErrorIs(t, r.Ask(ctx, Question{Words: []string{"hi"}}), ErrDetached)
	require.Contains(t, r.stderr.String(), "respool tail "+testID+" --url "+r.URL+"\n")
}

func TestGivingUpSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	r := against(t, func(call int, w http.ResponseWriter, _ *http.Request) {
		if call == 0 {
			send(w, strings.Join(frames("one")[:2], ""))
		}
		panic(http.ErrAbortHandler)
	})
	r.RetryFor = 200 * time.Millisecond
	require.ErrorContains(t, r.Tail(t.Context(), testID, -1), "gave up on "+r.URL)
	require.Contains(t, r.stderr.String(), "respool tail "+testID)
	require.Contains(t, r.stderr.String(), "--starting-after 1 ")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, `{"data":[]}`, "no model yet"},
		{200, `{"data":[{"id":"a"},{"id":"b\u001b[2J"}]}`, `choose one with --model: a, b\x1b[2J`},
		{200, `{"data":[{"id":"a"}],"id":"x; rm -r"}`, `does not answer as respool's API does (the id "x; rm -r")`},
		{200, `<html>`, "does not answer as respool's API does"},
		{404, `page not found`, "does not answer as respool's API does (HTTP 404"},
		{400, `{"error":{"message":"No.\u0007\ncompleted"}}`, `HTTP 400: No.\a\ncompleted`},
	} {
		r := against(t, func(_ int, w http.ResponseWriter, _ *http.Request) { reply(w, c.status, c.body) })
		require.ErrorContains(t, r.Ask(t.Context(), Question{Words: []string{"hi"}}), c.want)
	}
}
