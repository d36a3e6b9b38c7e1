package api

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/api/internal/chat"
	"respool/api/internal/dialect"
	"respool/api/internal/gateway"
	"respool/api/internal/memory"
	"respool/api/internal/request"
	"respool/api/internal/responses"
	"respool/events"
	"respool/internal/testkit"
	"respool/projector/fold"
	"respool/replay"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

var (
	saysHello = []events.Delta{
		{Kind: events.KindText, Text: "hello"}, {Kind: events.KindFinish, Text: "stop"}, {Kind: events.KindClose, Text: events.CloseDone},
	}
	isRefused = []events.Delta{
		{Kind: events.KindRefused, Problem: &events.Problem{Status: http.StatusBadRequest, Code: events.CodeContextLength, Message: "too long"}},
		{Kind: events.KindClose, Text: events.CloseDone},
	}
	breaksOff = []events.Delta{{Kind: events.KindLost}}
)

// A testDelivery is a delivery whose logs the test writes. It has no store, since no publication is lost.
type testDelivery struct {
	delivery
	ids []string
	// publish folds deltas into one choice's log, publishes the events, and waits until the hub has them.
	publish func(choice int, deltas []events.Delta)
}

func newTestDelivery(t *testing.T, d *dialect.Dialect, call *request.Call) *testDelivery {
	b := testkit.Bus(t, testkit.Name())
	hub := replay.NewHub(nil, b, slog.New(slog.DiscardHandler))
	td := &testDelivery{delivery: delivery{dialect: d, view: d.NewView(call), feed: &feed{account: memory.Of(nil)}}}
	var folds []*fold.Fold
	// A second reader of each log shows when a publication has arrived.
	var observers []*replay.Reader
	for range call.Choices {
		id := gateway.NewID(time.Now())
		f := fold.New(id, 0, &call.Request)
		created := f.Take().Events[0]
		reader, observer := hub.Begin(id, created, false), hub.Begin(id, created, false)
		t.Cleanup(reader.Close)
		t.Cleanup(observer.Close)
		observers = append(observers, observer)
		f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: 1, Final: true}})
		td.feed.add(reader)
		td.ids = append(td.ids, id)
		folds = append(folds, f)
	}
	td.publish = func(choice int, deltas []events.Delta) {
		for i := range deltas {
			folds[choice].Apply(&deltas[i])
		}
		list := folds[choice].Take().Events
		first := list[0].Sequence
		b.PublishEvents(td.ids[choice], events.EncodeEvents(first, list), first+len(list))
		testkit.Until(t, "the publication arrives", func() bool {
			read, err := observers[choice].Next(t.Context(), time.After(0))
			require.NoError(t, err)
			return len(read) > 0 && read[len(read)-1].Sequence >= first
		})
	}
	return td
}

// A client records a reply, and calls afterFlush with the number of flushes so far.
type client struct {
	*httptest.ResponseRecorder
	flushes    int
	afterFlush func(flushes int)
}

func (c *client) Flush() {
	c.flushes++
	if c.afterFlush != nil {
		c.afterFlush(c.flushes)
	}
}

func (td *testDelivery) stream(ctx context.Context, heartbeat time.Duration, afterFlush func(int)) (body string, err error) {
	ctx, cancel := context.WithTimeout(ctx, testkit.WaitTimeout)
	defer cancel()
	c := &client{ResponseRecorder: httptest.NewRecorder(), afterFlush: afterFlush}
	err = td.serveSSE(ctx, dialect.NewStream(c), heartbeat)
	return c.Body.String(), err
}

func streamed() *request.Call { return &request.Call{Stream: true, Choices: 1} }

func TestARefusalBeforeTheHeadersIsAnHTTPError(t *testing.T) {
	td := newTestDelivery(t, chat.Dialect(), streamed())
	td.publish(0, isRefused)
	body, err := td.stream(t.Context(), time.Hour, nil)
	var problem *events.Problem
	require.ErrorAs(t, err, &problem)
	require.Equal(t, http.StatusBadRequest, problem.Status)
	require.Empty(t, body)
}

func TestARefusalAfterTheHeadersIsAnEvent(t *testing.T) {
	td := newTestDelivery(t, chat.Dialect(), streamed())
	body, err := td.stream(t.Context(), time.Hour, func(flushes int) {
		if flushes == 1 {
			td.publish(0, isRefused)
		}
	})
	require.NoError(t, err)
	require.Contains(t, body, `"code":"context_length_exceeded"`)
	require.NotContains(t, body, "[DONE]")
}

func TestAServerFailureIsAnEventEvenBeforeTheHeaders(t *testing.T) {
	td := newTestDelivery(t, chat.Dialect(), streamed())
	td.publish(0, breaksOff)
	body, err := td.stream(t.Context(), time.Hour, nil)
	require.NoError(t, err)
	require.Contains(t, body, `"type":"server_error"`)
}

func TestAnIdleStreamKeepsGettingHeartbeats(t *testing.T) {
	td := newTestDelivery(t, responses.Dialect(), streamed())
	body, err := td.stream(t.Context(), time.Millisecond, func(flushes int) {
		if flushes == 4 {
			td.publish(0, saysHello)
		}
	})
	require.NoError(t, err)
	require.GreaterOrEqual(t, strings.Count(body, "event: keepalive\n"), 3)
	require.Contains(t, body, "event: response.completed\n")
	require.True(t, strings.HasSuffix(body, "data: [DONE]\n\n"), body)
}

func TestAStreamThatCannotGoOnBreaksItsConnection(t *testing.T) {
	td := newTestDelivery(t, responses.Dialect(), streamed())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.PanicsWithValue(t, http.ErrAbortHandler, func() { _, _ = td.stream(ctx, time.Hour, func(int) { cancel() }) })
}

func TestAReplyWaitsForEveryChoiceAndIsNamedAfterTheFirst(t *testing.T) {
	td := newTestDelivery(t, chat.Dialect(), &request.Call{Choices: 3})
	for _, choice := range []int{2, 0, 1} {
		td.publish(choice, saysHello)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	w := httptest.NewRecorder()
	require.NoError(t, td.serveJSON(ctx, w))
	require.Equal(t, 3, strings.Count(w.Body.String(), `"content":"hello"`))
	require.Contains(t, w.Body.String(), "chatcmpl-"+strings.TrimPrefix(td.ids[0], "resp_"))
}
