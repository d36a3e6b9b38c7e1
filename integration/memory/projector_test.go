//go:build memory

package memory

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// outputLimit is the fold's limit on one response's output.
const outputLimit = 32 << 20

// A stage is a fleet whose engine does what each request's input names, with one stream that is a bystander to the rest.
type stage struct {
	t     *testing.T
	fleet *rig.Fleet
	// In a fleet of one process, these are all the same.
	api, projector, worker *rig.Process
	// release ends the bystander and the long streams.
	release    chan struct{}
	watching   sync.WaitGroup
	longestGap atomic.Int64
}

func newStage(t *testing.T, oneProcess bool) *stage {
	s := &stage{t: t, fleet: rig.NewFleet(t), release: make(chan struct{})}
	engine := testkit.NewEngine(t, "vllm", s.play)
	front := httptest.NewServer(withoutLargeBodies(engine))
	t.Cleanup(front.Close)
	workerFlags := []string{"--engine", front.URL, "--concurrency", "128"}
	if oneProcess {
		s.api = s.fleet.Start("serve", workerFlags...)
		s.projector, s.worker = s.api, s.api
	} else {
		s.projector, s.api = s.fleet.Start("projector"), s.fleet.Start("api")
		s.worker = s.fleet.Start("worker", workerFlags...)
	}
	return s
}

// withoutLargeBodies makes the engine take a large request for the input "slow". Decoding it under the race detector would take seconds.
func withoutLargeBodies(engine http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > megabyte {
			_, _ = io.Copy(io.Discard, r.Body) // a worker that hangs up fails the test later
			r.Body = io.NopCloser(strings.NewReader(`{"messages":[{"role":"user","content":"slow"}]}`))
		}
		engine.ServeHTTP(w, r)
	})
}

func (s *stage) play(call *testkit.Call) {
	var size int
	input := call.Last("user")
	switch kind, _, _ := strings.Cut(input, " "); kind {
	case "noise", "words":
		_, _ = fmt.Sscanf(input, kind+" %d", &size) // a size of zero fails the test's assertion
		// The text repeats, but further apart than the projector's compressors look.
		const cycleBytes, chunkBytes = 2 << 20, 16 << 10
		text := strings.Repeat("no play ", cycleBytes/8)
		if kind == "noise" {
			text = noise(cycleBytes)
		}
		for at := 0; at < size; at += chunkBytes {
			call.Delta(`{"content":"` + text[at%cycleBytes:][:chunkBytes] + `"}`)
		}
	case "long":
		chunk := `data: {"choices":[{"index":0,"delta":{"content":"` + strings.Repeat("word ", 500) + `"}}]}` + "\n\n"
		call.Raw(strings.Repeat(chunk, longStreamDeltas))
		s.trickle(call, 100*time.Millisecond)
	case "slow":
		time.Sleep(500 * time.Millisecond) // as an engine that reads a long prompt
		call.Say("ok")
	case "bystander":
		s.trickle(call, 20*time.Millisecond)
	default:
		call.Say("ok")
	}
	call.Finish("stop", 1)
}

func (s *stage) trickle(call *testkit.Call, gap time.Duration) {
	for {
		select {
		case <-s.release:
			return
		case <-call.Gone:
			return
		case <-time.After(gap):
			call.Say(" tick")
		}
	}
}

// watch starts the bystander.
func (s *stage) watch() {
	stream := s.api.Stream(rig.Ask("bystander", `"stream":true`)).Until(events.TextDelta)
	s.watching.Go(func() {
		defer stream.Close()
		for last := time.Now(); ; last = time.Now() {
			if _, err := stream.Next(); err != nil {
				return
			}
			s.longestGap.Store(max(s.longestGap.Load(), int64(time.Since(last))))
		}
	})
	s.t.Cleanup(func() {
		require.Equal(s.t, events.ResponseCompleted, stream.Seen[len(stream.Seen)-1].Type, "the bystander did not complete")
	})
}

// finish ends the streams.
func (s *stage) finish() {
	close(s.release)
	s.watching.Wait()
	s.logLongestGap()
}

// logLongestGap logs the bystander's so far. It depends on the machine, so it is not asserted.
func (s *stage) logLongestGap() {
	s.t.Logf("the bystander's longest gap was %s", time.Duration(s.longestGap.Load()).Round(time.Millisecond))
}

// submit starts a background response, and sends it again for as long as the API has no room.
func (s *stage) submit(input string, fields ...string) {
	body := ask(input, append(fields, `"background":true`)...)
	testkit.Until(s.t, "the API has room", func() bool {
		reply := s.api.Do(http.MethodPost, "/v1/responses", body)
		require.Contains(s.t, []int{http.StatusOK, http.StatusTooManyRequests}, reply.Status, "%.500s", reply.Body)
		return reply.Status == http.StatusOK
	})
}

// awaitSealed waits until this many background responses have this status and are sealed.
func (s *stage) awaitSealed(count int, status events.Status) {
	const sql = `SELECT count(*) FROM responses WHERE background AND sealed AND status = $1`
	testkit.Until(s.t, "the responses are sealed", func() bool {
		time.Sleep(200 * time.Millisecond) // each query opens a connection
		return testkit.Query[int](s.t, s.fleet.DatabaseURL, sql, string(status)) == count
	})
}

func (s *stage) walBytes() int {
	return testkit.Query[int](s.t, s.fleet.DatabaseURL, `SELECT (pg_current_wal_lsn() - '0/0')::bigint`)
}

func TestAnOutputThatRunsIntoItsLimit(t *testing.T) {
	for _, kind := range []string{"words", "noise"} {
		t.Run(kind, func(t *testing.T) {
			s := newStage(t, false)
			s.watch()
			s.submit(fmt.Sprint(kind, " ", outputLimit+1<<20))
			s.awaitSealed(1, events.Failed)
			s.finish()
			assertPeak(t, "the projector", s.projector, 10*outputLimit)
			assertPeak(t, "the worker", s.worker, 10*outputLimit)
		})
	}
}

func TestManyLargeOutputsAtOnce(t *testing.T) {
	const count = 8
	s := newStage(t, true)
	s.watch()
	for range count {
		s.submit(fmt.Sprint("words ", 12<<20))
	}
	s.awaitSealed(count, events.Completed)
	s.finish()
	assertPeak(t, "serve", s.api, processCap)
}

func TestARequestWhoseFieldsAreEchoed(t *testing.T) {
	text := noise(24 << 20)
	for name, field := range map[string]string{
		"instructions": `"instructions":"` + text + `"`,
		"tools":        `"tools":[{"type":"function","name":"f","parameters":{"type":"object","description":"` + text + `"}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, true)
			s.watch()
			walBefore := s.walBytes()
			s.submit("hello", field)
			s.awaitSealed(1, events.Completed)
			s.finish()
			t.Logf("Postgres wrote %d MB of WAL", (s.walBytes()-walBefore)/megabyte)
			assertPeak(t, "serve", s.api, processCap)
		})
	}
}

func TestAWorkerWithManyLargePrompts(t *testing.T) {
	const count = 12
	s := newStage(t, false)
	// The prompts wait in the queue, so that the worker is assigned all of them at once.
	s.worker.Stop()
	prompt := strings.Repeat("x", 31*megabyte)
	for range count {
		s.submit(prompt)
	}
	s.worker.Relaunch()
	s.awaitSealed(count, events.Completed)
	assertPeak(t, "the worker", s.worker, processCap)
	assertPeak(t, "the projector", s.projector, processCap)
}

const longStreamDeltas = 220 // enough for a log that is read in a lane

func TestLongStreamsThroughARaisedEpochAndATakeover(t *testing.T) {
	const count = 100
	s := newStage(t, false)
	for range count {
		s.submit("long")
	}
	// The bystander is the one response that is not in the background.
	const longRows = `FROM log_hot JOIN live USING (response_id) WHERE background`
	allPass := func(delta int) {
		const sql = `SELECT count(DISTINCT response_id) ` + longRows + ` AND first_delta > $1`
		testkit.Until(t, "every long stream has gone on", func() bool {
			time.Sleep(200 * time.Millisecond) // each query opens a connection
			return testkit.Query[int](t, s.fleet.DatabaseURL, sql, delta) == count
		})
	}
	allPass(longStreamDeltas)
	allGoOn := func() {
		allPass(testkit.Query[int](t, s.fleet.DatabaseURL, `SELECT max(first_delta) `+longRows) + 5)
	}
	s.watch()
	testkit.Exec(t, s.fleet.DatabaseURL, `UPDATE partitions SET epoch = epoch + 1`)
	allGoOn()
	s.logLongestGap()
	assertPeak(t, "the first projector", s.projector, processCap)

	successor := s.fleet.Start("projector")
	s.projector.Stop()
	allGoOn()
	s.finish()
	s.awaitSealed(count, events.Completed)
	assertPeak(t, "its successor", successor, processCap)
}
