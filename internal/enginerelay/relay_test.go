package enginerelay

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// relayTo starts a relay before a server that answers /base/stream with these events, and anything else with JSON.
func relayTo(t *testing.T, events string) *Relay {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/base/stream" {
			_, _ = io.WriteString(w, `{"key":"`+r.Header.Get("Authorization")+`"}`)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		_, _ = io.WriteString(w, events)
	}))
	t.Cleanup(engine.Close)
	root, err := url.Parse(engine.URL + "/base")
	require.NoError(t, err)
	relay, err := Start(root)
	require.NoError(t, err)
	t.Cleanup(relay.Close)
	return relay
}

func get(t *testing.T, url string) (string, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "secret")
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return string(body), err
}

func TestBreaksOnceAfterEachChunk(t *testing.T) {
	chunks := []string{"data: 1\n\n", ": comment\n\ndata: 2\ndata: more\n\n", "data: [DONE]\n\n"}
	whole := strings.Join(chunks, "")
	relay := relayTo(t, strings.ReplaceAll(whole, "\n", "\r\n"))
	for n := 1; n <= len(chunks); n++ {
		recording := relay.Record(n)
		body, err := get(t, relay.URL+"/other")
		require.NoError(t, err)
		require.JSONEq(t, `{"key":"secret"}`, body)
		require.False(t, recording.Broke())

		body, err = get(t, relay.URL+"/stream")
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.Equal(t, strings.Join(chunks[:n], ""), body)
		require.True(t, recording.Broke())

		body, err = get(t, relay.URL+"/stream")
		require.NoError(t, err)
		require.Equal(t, whole, body)
		require.Len(t, recording.Chunks(), n+len(chunks))
	}
}

func TestAReplyMayStartBeforeTheRequestHasEnded(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.Header().Set("Content-Type", "text/event-stream")
		_ = control.Flush()
		_, _ = io.Copy(w, r.Body)
	}))
	defer engine.Close()
	root, err := url.Parse(engine.URL)
	require.NoError(t, err)
	relay, err := Start(root)
	require.NoError(t, err)
	defer relay.Close()

	body, rest := io.Pipe()
	giveUp := time.AfterFunc(30*time.Second, func() { rest.CloseWithError(errors.New("no reply came")) })
	defer giveUp.Stop()
	reply, err := http.Post(relay.URL, "text/plain", io.MultiReader(strings.NewReader("data: "), body))
	require.NoError(t, err)
	defer reply.Body.Close()
	_, err = io.WriteString(rest, "late\n\n")
	require.NoError(t, err)
	require.NoError(t, rest.Close())
	echoed, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Equal(t, "data: late\n\n", string(echoed))
}

func TestRecordsWithoutBreaking(t *testing.T) {
	relay := relayTo(t, ": comment\n\ndata: 1\n\ndata: 2\n\n")
	for _, breakAfter := range []int{0, 3} {
		recording := relay.Record(breakAfter)
		_, err := get(t, relay.URL+"/stream")
		require.NoError(t, err)
		require.Equal(t, []string{"data: 1\n\n", "data: 2\n\n"}, recording.Chunks())
		require.False(t, recording.Broke())
	}
}
