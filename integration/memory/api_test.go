//go:build memory

package memory

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

const create = "/v1/responses"

func TestManyRequestsOnOneLargeHistory(t *testing.T) {
	f := newAPIFleet(t, 0, 0)
	previous := f.serve.Create(ask(noise(4 * megabyte))).ID
	flood(t, f.serve.Client, 100, http.MethodPost, create, rig.Ask("more", fmt.Sprintf(`"previous_response_id":%q`, previous)))
	assertPeak(t, "serve", f.serve, processCap)
}

func TestManyOfTheLargestPrompts(t *testing.T) {
	f := newAPIFleet(t, 0, 0)
	flood(t, f.serve.Client, 12, http.MethodPost, create, ask(noise(31*megabyte)))
	assertPeak(t, "serve", f.serve, processCap)
}

func TestManyAuditsOfALongResponse(t *testing.T) {
	f := newAPIFleet(t, 200_000, 5)
	id := f.serve.Create(rig.Ask(askForLong)).ID
	flood(t, f.api.Client, 8, http.MethodGet, create+"/"+id+"/audit", "")
	assertPeak(t, "api", f.api, apiCap)
}

func TestReadersThatNeverRead(t *testing.T) {
	const tokens = 2500
	f := newAPIFleet(t, tokens, 4000)
	id := f.serve.Settled(f.serve.Create(rig.Ask(askForLong, `"background":true`)).ID).ID
	// The last events each repeat the whole output.
	queries := []string{"?stream=true", fmt.Sprintf("?stream=true&starting_after=%d", tokens), ""}
	for _, query := range queries {
		for range 30 {
			stall(t, f.api, "GET "+create+"/"+id+query+" HTTP/1.1\r\nHost: localhost\r\n\r\n")
		}
	}
	assert.Greater(t, eventually(t, f.api.Client, http.MethodGet, create+"/"+id, ""), 10*megabyte)
	assertPeak(t, "api", f.api, apiCap)
}

func TestManyReadsOfLargeItems(t *testing.T) {
	f := newAPIFleet(t, 0, 0)
	text := strings.Repeat("many words ", 4*megabyte/11)
	item := `{"id":"msg_large","role":"user","content":"` + text + `"}`
	id := f.serve.Create(`{"model":"` + testkit.Model + `","instructions":"` + text[:megabyte] + `","input":[` + item + `]}`).ID
	conversation := rig.OK[struct{ ID string }](f.serve.Client, http.MethodPost, "/v1/conversations", `{"items":[`+item+`]}`).ID

	flood(t, f.api.Client, 30, http.MethodGet, create+"/"+id+"/input_items", "")
	flood(t, f.api.Client, 30, http.MethodGet, "/v1/conversations/"+conversation+"/items", "")
	flood(t, f.api.Client, 30, http.MethodPost, "/v1/conversations", `{"items":[{"type":"item_reference","id":"msg_large"}]}`)
	flood(t, f.api.Client, 30, http.MethodGet, create+"?limit=100", "")
	assertPeak(t, "api", f.api, apiCap)
}

func TestManySmallBodiesThatExpand(t *testing.T) {
	f := newAPIFleet(t, 0, 0)
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	body := encoder.EncodeAll([]byte(`{"items":[{"role":"user","content":"`+strings.Repeat("x", 31*megabyte)+`"}]}`), nil)
	flood(t, f.api.With("Content-Encoding", "zstd"), 40, http.MethodPost, "/v1/conversations", string(body))
	assertPeak(t, "api", f.api, apiCap)
}

func TestManyStalledUploadsOfOrdinaryPrompts(t *testing.T) {
	f := newAPIFleet(t, 0, 0)
	prompt := strings.Repeat("x", 250_000)
	var conns []net.Conn
	for _, head := range []string{"Content-Length: 250001\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nfffff\r\n"} {
		request := "POST " + create + " HTTP/1.1\r\nHost: localhost\r\n" + head + prompt
		for range 800 {
			conns = append(conns, stall(t, f.api, request))
		}
	}
	awaitFirstReply(t, conns) // none has sent all of its body, so this is a refusal
	f.api.Create(rig.Ask("hello"))
	assertPeak(t, "api", f.api, apiCap)
}

func TestUnstreamedChatCallsThatNeverRead(t *testing.T) {
	f := newAPIFleet(t, 2500, 4000)
	// Repeats of an idempotency key all read one output.
	body := fmt.Sprintf(`{"model":%q,"store":true,"messages":[{"role":"user","content":%q}]}`, testkit.Model, askForLong)
	const path = "/v1/chat/completions"
	keyed := f.api.With("Idempotency-Key", "k")
	require.Greater(t, eventually(t, keyed, http.MethodPost, path, body), 10*megabyte)
	request := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: k\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
	var conns []net.Conn
	for range 60 {
		conns = append(conns, stall(t, f.api, request))
	}
	awaitFirstReply(t, conns)
	assertPeak(t, "api", f.api, apiCap)
}
