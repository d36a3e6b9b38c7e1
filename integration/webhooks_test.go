package integration

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

const webhookSecret = "whsec_YSBzZWNyZXQgdGhhdCBvbmx5IHRlc3RzIHVzZQ=="

// A receiver verifies webhooks with OpenAI's SDK, and answers with its status.
type receiver struct {
	URL    string
	status atomic.Int32
	mu     sync.Mutex
	// tries has "event id, type" for each response.
	tries map[string][]string
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{tries: map[string][]string{}}
	r.status.Store(http.StatusNoContent)
	sdk := openai.NewClient(option.WithAPIKey("unused"), option.WithWebhookSecret(webhookSecret))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		event, err := sdk.Webhooks.Unwrap(body, request.Header)
		if !assert.NoError(t, err) {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tries[event.Data.ID] = append(r.tries[event.Data.ID], event.ID+" "+event.Type)
		w.WriteHeader(int(r.status.Load()))
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

func (r *receiver) about(id string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tries[id]
}

func TestWebhooks(t *testing.T) {
	t.Parallel()
	hooks, release := newReceiver(t), make(chan struct{})
	var stuck atomic.Int32
	dead := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		stuck.Add(1)
		<-release
	}))
	t.Cleanup(dead.Close)
	t.Cleanup(func() { close(release) })
	server, _, fleet := serve(t, func(call *testkit.Call) {
		switch call.Last("user") {
		case "incomplete":
			call.Finish("length", 1)
		case "failed":
			call.Refuse(400, "no")
		case "cancelled":
			call.Await(nil)
		default:
			sayOK(call)
		}
	}, "--webhook-url", hooks.URL, "--webhook-secret", webhookSecret, "--webhook-url", "slow="+dead.URL, "--webhook-secret", "slow=whsec_YQ==")
	as := func(tenant string) *rig.Client {
		return server.With("x-api-key", strings.TrimSpace(fleet.Run("keys", "create", "--tenant", tenant).Stdout))
	}
	c, slow := as("a"), as("slow")
	tried := func(id string, times int) []string {
		testkit.Until(t, "the webhook has been tried", func() bool { return len(hooks.about(id)) >= times })
		return hooks.about(id)
	}
	drained := func() {
		testkit.Until(t, "the outbox is empty", func() bool {
			return testkit.Query[int](t, fleet.DatabaseURL, `SELECT count(*) FROM webhook_outbox WHERE endpoint = ''`) == 0
		})
	}

	var stuckID string
	for range 20 {
		stuckID = slow.Create(rig.Ask("hi", background)).ID
	}
	testkit.Until(t, "the dead receiver fills all its slots", func() bool { return stuck.Load() >= 16 })
	foreground := c.Create(rig.Ask("hi"))
	for _, ending := range []events.Status{events.Completed, events.Incomplete, events.Failed, events.Cancelled} {
		id := c.Create(rig.Ask(string(ending), background)).ID
		if ending == events.Cancelled {
			c.Do("POST", "/v1/responses/"+id+"/cancel", "")
		}
		require.Equal(t, []string{"evt" + id[4:] + " response." + string(ending)}, tried(id, 1))
		require.Equal(t, ending, c.Get(id).Status)
	}
	drained()
	require.Empty(t, hooks.about(foreground.ID))
	require.Empty(t, hooks.about(stuckID))

	hooks.status.Store(http.StatusInternalServerError)
	old, retried := c.Create(rig.Ask("hi", background)).ID, c.Create(rig.Ask("hi", background)).ID
	tried(old, 1)
	testkit.Exec(t, fleet.DatabaseURL, `UPDATE webhook_outbox SET created_at = now() - interval '25 hours' WHERE response_id = $1`, old)
	testkit.Until(t, "a day-old webhook is given up", func() bool { return strings.Contains(server.Log(), "giving up a webhook") })
	tried(retried, 2)
	server.Kill()
	before := len(hooks.about(retried))
	hooks.status.Store(http.StatusOK)
	// A try that was killed keeps its webhook claimed for a while. This ends that wait.
	testkit.Exec(t, fleet.DatabaseURL, `UPDATE webhook_outbox SET due_at = now()`)
	server.Relaunch()
	tries := tried(retried, before+1)
	require.Equal(t, tries[0], tries[before])
	drained()
}
