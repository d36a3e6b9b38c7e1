package integration

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestIdempotencyKeys(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	server, engine, fleet := serve(t, sayAround(gate))
	replicas := []*rig.Client{server.Client, fleet.Start("api").Client}
	post := func(key, path, body string) rig.Reply {
		return replicas[1].With("Idempotency-Key", key).Do("POST", path, body)
	}
	idOf := func(reply rig.Reply) string {
		require.Equal(t, http.StatusOK, reply.Status, "%s", reply.Body)
		return strings.Join(reply.Header.Values("X-Respool-Response-Id"), " ")
	}

	inConversation := `"conversation":"` + rig.OK[events.Reference](server.Client, "POST", "/v1/conversations", "").ID + `"`
	for key, body := range map[string]string{
		"race": rig.Ask("hi", background), "race in a conversation": rig.Ask("hi", background, inConversation),
	} {
		replies := make([]rig.Reply, 12)
		var clients sync.WaitGroup
		for i := range replies {
			clients.Go(func() { replies[i] = replicas[i%2].With("Idempotency-Key", key).Do("POST", "/v1/responses", body) })
		}
		clients.Wait()
		originals := 0
		for _, reply := range replies {
			require.Equal(t, idOf(replies[0]), idOf(reply))
			if reply.Header.Get("Idempotent-Replayed") == "" {
				originals++
			}
		}
		require.Equal(t, 1, originals, key)
	}

	// Without a key, a call that is not stored would be cancelled when its client left.
	left := server.With("Idempotency-Key", "left").Stream(rig.Ask("é", streamed, unstored)).Until(events.TextDelta)
	left.Close()
	again := replicas[1].With("Idempotency-Key", "left").Stream(rig.Ask("é", streamed, unstored)).Until(events.TextDelta)
	require.Equal(t, left.Seen, again.Seen)
	close(gate)
	require.Equal(t, []string{"message completed one two"}, testkit.Outline(again.End().Output))
	require.Equal(t, left.ID(), idOf(post(`"left"`, "/responses", `{ "store": false, "input": "\u00e9", "model": "scripted" }`)))

	const chat = `{"model":"scripted","n":2,"messages":[{"role":"user","content":"hi"}]}`
	first, second := post("chat", "/v1/chat/completions", chat), post("chat", "/v1/chat/completions", chat)
	require.Len(t, strings.Fields(idOf(first)), 2)
	require.JSONEq(t, string(first.Body), string(second.Body))
	require.Len(t, engine.Calls(), 5)

	other := post("left", "/v1/responses", rig.Ask("e", unstored))
	require.Equal(t, http.StatusUnprocessableEntity, other.Status)
	require.Equal(t, "idempotency_key_reused", other.Fault().Code)
	require.Equal(t, http.StatusBadRequest, post(strings.Repeat("k", 256), "/v1/responses", rig.Ask("hi")).Status)
	require.Equal(t, http.StatusNotFound, post("refused", "/v1/responses", `{"model":"absent","input":"hi"}`).Status)
	kept := idOf(post("refused", "/v1/responses", rig.Ask("hi")))
	server.Do("DELETE", "/v1/responses/"+kept, "")
	require.Equal(t, http.StatusGone, post("refused", "/v1/responses", rig.Ask("hi")).Status)

	stranger := server.With("x-api-key", strings.TrimSpace(fleet.Run("keys", "create", "--tenant", "other").Stdout))
	require.NotEqual(t, left.ID(), stranger.With("Idempotency-Key", "left").Create(rig.Ask("é", unstored)).ID)
}
