package integration

import (
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// A frozen projector keeps its NATS subscriptions. If it took a share of the requests for pieces of a prompt, as a member of a
// queue group would, the worker would wait for each of those to time out. The response would still complete, only later.
// So this test measures no time: it checks that every request is answered.
func TestAFrozenProjectorDelaysNoLargePrompt(t *testing.T) {
	t.Parallel()
	// The test listens to every subject, so it has a NATS server to itself.
	natsURL, stopNATS, err := testkit.LocalNATS(t.Context())
	require.NoError(t, err)
	t.Cleanup(stopNATS)
	fleet := rig.NewFleet(t)
	fleet.NATSURL = natsURL

	// The first projector is subscribed to every partition when it freezes, so the response's partition does not matter.
	// serve takes the partitions over when their leases end.
	frozen := fleet.Start("projector", "--lease", "2s")
	frozen.Signal(syscall.SIGSTOP)
	engine := testkit.NewEngine(t, "scripted", sayOK)
	server := fleet.Start("serve", "--engine", engine.URL)

	requests := watchPromptRequests(t, natsURL)
	prompt := strings.Repeat("0123456789", 400_000)
	require.Equal(t, events.Completed, server.Create(rig.Ask(prompt)).Status)
	require.True(t, prompt == engine.Calls()[0].Last("user"), "the prompt changed")

	// A piece has at most 512 KiB. A queue group would pass this test only if it chose the live projector for all eight.
	testkit.Until(t, "every request for a piece has been answered", func() bool {
		answered, unanswered := requests.count()
		return answered >= 8 && unanswered == 0
	})
}

// promptRequests follows the requests for pieces of prompts on a NATS server.
type promptRequests struct {
	mu sync.Mutex
	// answered has an entry for each request, by the subject on which it expects its reply.
	answered map[string]bool
}

func watchPromptRequests(t *testing.T, natsURL string) *promptRequests {
	conn, err := nats.Connect(natsURL)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	requests := &promptRequests{answered: map[string]bool{}}
	// One subscription gets both, so a reply is never handled before its request.
	_, err = conn.Subscribe(">", requests.note)
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	return requests
}

func (r *promptRequests) note(msg *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if strings.HasSuffix(msg.Subject, ".prompt") {
		r.answered[msg.Reply] = false
	}
	if _, ok := r.answered[msg.Subject]; ok {
		r.answered[msg.Subject] = true
	}
}

func (r *promptRequests) count() (answered, unanswered int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ok := range r.answered {
		if ok {
			answered++
		}
	}
	return answered, len(r.answered) - answered
}
