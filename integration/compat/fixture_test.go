package compat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// A fixture is a folder in testdata, named after a release, with these two files.
const (
	// dumpFile is pg_dump's copy of a database that the release wrote.
	dumpFile = "database.sql"
	// manifestFile is a manifest as JSON.
	manifestFile = "manifest.json"
)

// The tenants of a fixture. The second has one response and the first has the rest.
const (
	mainTenant  = "harbour"
	otherTenant = "lighthouse"
)

// A manifest names what a fixture's database contains, and records what the release answered about it.
type manifest struct {
	// Keys has each tenant's API key. They were made for the fixture and open nothing else.
	Keys       map[string]string `json:"keys"`
	RevokedKey string            `json:"revoked_key"`
	// Finished has the ids of responses that have ended, by name.
	Finished map[string]string `json:"finished"`
	// Unfinished has the responses that were queued or running when the processes were killed, by name.
	Unfinished map[string]unfinished `json:"unfinished"`
	// IdleConversation has no running response. BusyConversation is locked by an unfinished one.
	IdleConversation string `json:"idle_conversation"`
	BusyConversation string `json:"busy_conversation"`
	// Idempotent is a request that was sent with an Idempotency-Key.
	Idempotent idempotentRequest `json:"idempotent"`
	Answers    []answer          `json:"answers"`
}

type unfinished struct {
	ID string `json:"id"`
	// Events has the JSON of each event that had been stored.
	Events []string `json:"events"`
}

type idempotentRequest struct {
	Key   string `json:"key"`
	Body  string `json:"body"`
	Reply string `json:"reply"`
}

// An answer is the body with which the API answered a tenant's GET.
type answer struct {
	// About says what was asked for, since the path has only an id.
	About  string `json:"about"`
	Tenant string `json:"tenant"`
	Path   string `json:"path"`
	// Body is the whole body, or its digest if it is longer than maxRecordedBody.
	Body string `json:"body"`
}

// maxRecordedBody keeps the manifest small.
const maxRecordedBody = 12 << 10

// noHeartbeats is a flag of the API. Without it, a slow machine could put a heartbeat into a replay that is compared byte for byte.
const noHeartbeats = "--heartbeat=1h"

// as returns a client that calls the API with a tenant's key.
func (m *manifest) as(api *rig.Client, tenant string) *rig.Client {
	return api.With("Authorization", "Bearer "+m.Keys[tenant])
}

// fetchBody makes a GET that must succeed, and returns what an answer records of its body.
func fetchBody(client *rig.Client, path string) string {
	client.T.Helper()
	reply := client.Do("GET", path, "")
	require.Equal(client.T, http.StatusOK, reply.Status, "%s: %s", path, reply.Body)
	body := reply.Body
	if len(body) > maxRecordedBody {
		return fmt.Sprintf("%d bytes with SHA-256 %x", len(body), sha256.Sum256(body))
	}
	return string(body)
}

// eventsAsJSON returns the JSON of each event.
func eventsAsJSON(log []events.Event) []string {
	var lines []string
	for _, event := range log {
		lines = append(lines, string(event.Data))
	}
	return lines
}

// loadFixture fills an empty database from a fixture, and returns the fixture's manifest.
func loadFixture(t *testing.T, dir, databaseURL string) *manifest {
	t.Helper()
	dump, err := os.ReadFile(filepath.Join(dir, dumpFile))
	require.NoError(t, err)
	testkit.Exec(t, databaseURL, string(dump))
	// The fixture ages, but it must load as if its processes had just been killed and their leases had just ended.
	// Otherwise the queued responses would time out, the model would be forgotten after a day, and the webhooks after a week.
	// The times in `responses` stay as they are, because events repeat them. Projectors get --retention 0 for those.
	testkit.Exec(t, databaseURL, `
		UPDATE live SET waiting_since = now(), due_at = now();
		UPDATE models SET seen_at = now();
		UPDATE webhook_outbox SET created_at = now(), due_at = now();
		UPDATE partitions SET expires_at = now();
		UPDATE projectors SET expires_at = now()`)

	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	require.NoError(t, err)
	var m manifest
	require.NoError(t, json.Unmarshal(data, &m))
	return &m
}

// A receiver is a webhook endpoint that answers every request with one status.
type receiver struct {
	url string

	mu sync.Mutex
	// types has the type of the latest webhook about each response.
	types map[string]string
}

func newReceiver(t *testing.T, status int) *receiver {
	r := &receiver{types: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the projector was killed while it sent this
		}
		var webhook struct {
			Type string           `json:"type"`
			Data events.Reference `json:"data"`
		}
		assert.NoError(t, json.Unmarshal(body, &webhook))
		r.mu.Lock()
		defer r.mu.Unlock()
		r.types[webhook.Data.ID] = webhook.Type
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// flags returns the flags that make a projector send its webhooks here.
func (r *receiver) flags() []string {
	return []string{"--webhook-url", r.url, "--webhook-secret", "whsec_YSBzZWNyZXQgdGhhdCBvbmx5IHRlc3RzIHVzZQ=="}
}

// await waits for a webhook about a response, and returns its type.
func (r *receiver) await(t *testing.T, responseID string) (webhookType string) {
	t.Helper()
	testkit.Until(t, "a webhook about "+responseID+" has come", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		webhookType = r.types[responseID]
		return webhookType != ""
	})
	return webhookType
}
