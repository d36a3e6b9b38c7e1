//go:build memory

package memory

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// apiCap is the most resident memory that an API may have under these loads. It leaves room in processCap for the other roles.
const apiCap = 500 * megabyte

// askForLong is the input to which the engine of an apiFleet gives its long reply.
const askForLong = "go on at length"

// An apiFleet is a serve, and an API of its own beside it.
type apiFleet struct {
	*rig.Fleet
	serve, api *rig.Process
}

// newAPIFleet starts a fleet whose long reply is this many tokens of this many bytes.
// Its scripted engine discards prompts, since testkit's would keep and decode each of them.
func newAPIFleet(t *testing.T, tokens, tokenBytes int) *apiFleet {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			fmt.Fprintf(w, `{"data":[{"id":%q,"owned_by":"scripted"}]}`, testkit.Model)
			return
		}
		if r.URL.Path != "/v1/chat/completions" {
			http.NotFound(w, r)
			return
		}
		start, _ := io.ReadAll(io.LimitReader(r.Body, 4096)) // a cut prompt gets the short reply
		_, _ = io.Copy(io.Discard, r.Body)
		count, token := 1, "ok"
		if bytes.Contains(start, []byte(askForLong)) {
			count, token = tokens, strings.Repeat("x", tokenBytes-1)+" "
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, strings.Repeat(`data: {"choices":[{"index":0,"delta":{"content":"`+token+`"}}]}`+"\n\n", count))
		fmt.Fprint(w, `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	t.Cleanup(engine.Close)
	fleet := rig.NewFleet(t)
	return &apiFleet{Fleet: fleet, serve: fleet.Start("serve", "--engine", engine.URL), api: fleet.Start("api")}
}

// noise returns text that hardly compresses.
func noise(size int) string {
	random := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	return base64.StdEncoding.EncodeToString(random)[:size]
}

// ask is rig.Ask for text that needs no escaping, which would be slow under the race detector.
func ask(input string, fields ...string) string {
	return strings.Replace(rig.Ask("INPUT", fields...), "INPUT", input, 1)
}

// flood makes the same call many times at once. Each must succeed or be told to retry, and at least one must succeed.
// Meanwhile a bystander's small requests must all succeed.
func flood(t *testing.T, client *rig.Client, count int, method, path, body string) {
	t.Helper()
	var (
		calls    sync.WaitGroup
		mu       sync.Mutex
		statuses = map[int]int{}
	)
	for range count {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			reply, err := client.Open(ctx, method, path, body)
			if !assert.NoError(t, err) {
				return
			}
			defer reply.Body.Close()
			_, err = io.Copy(io.Discard, reply.Body)
			assert.NoError(t, err)
			if reply.StatusCode != http.StatusOK {
				assert.Equal(t, http.StatusTooManyRequests, reply.StatusCode)
				assert.NotEmpty(t, reply.Header.Get("Retry-After"))
			}
			mu.Lock()
			defer mu.Unlock()
			statuses[reply.StatusCode]++
		})
	}
	done := make(chan struct{})
	go func() {
		calls.Wait()
		close(done)
	}()
	defer func() {
		<-done
		t.Logf("%s %.40s: statuses %v", method, path, statuses)
		assert.Positive(t, statuses[http.StatusOK])
	}()
	bystander := &rig.Client{URL: client.URL, T: t}
	for {
		reply := bystander.Do(http.MethodPost, "/v1/responses", rig.Ask("hello", `"background":true`))
		assert.Equal(t, http.StatusOK, reply.Status, "the bystander got %s", reply.Body)
		select {
		case <-done:
			return
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// stall sends the start of a request, and then neither writes nor reads until the test ends.
func stall(t *testing.T, p *rig.Process, request string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, request)
	require.NoError(t, err)
	return conn
}

// awaitFirstReply returns once the server has begun to answer on any of the connections.
func awaitFirstReply(t *testing.T, conns []net.Conn) {
	t.Helper()
	answered := make(chan error, len(conns))
	for _, conn := range conns {
		go func() {
			_, err := conn.Read(make([]byte, 1))
			answered <- err
		}()
	}
	require.NoError(t, testkit.Receive(t, "a reply", answered))
}

// eventually repeats a call for as long as it is told to retry, and returns the length of its reply.
func eventually(t *testing.T, client *rig.Client, method, path, body string) int {
	t.Helper()
	var reply rig.Reply
	testkit.Until(t, "the call gets its turn", func() bool {
		reply = client.Do(method, path, body)
		return reply.Status != http.StatusTooManyRequests
	})
	require.Equal(t, http.StatusOK, reply.Status, "%.200s", reply.Body)
	return len(reply.Body)
}
