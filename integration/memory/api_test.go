//go:build memory

package memory

import (
	"fmt"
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
