// Package dispatch tests, on the built binary, where and when responses run. The tests
// assert order, counts and outcomes. None asserts how long something takes.
package dispatch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestMain(m *testing.M) { rig.Main(m) }

// These are fields of a request.
const (
	streamed   = `"stream":true`
	background = `"background":true`
	flex       = `"service_tier":"flex"`
	priority   = `"service_tier":"priority"`
)

// A deployment is respool serve, with its database.
type deployment struct {
	*rig.Process
	fleet *rig.Fleet
}

// serve starts a deployment whose engines have this many slots each, and waits until they are all up.
func serve(t *testing.T, slots int, engines []*testkit.Engine, flags ...string) deployment {
	t.Helper()
	flags = append(flags, "--concurrency", fmt.Sprint(slots), "--drain-timeout", "0s")
	for _, engine := range engines {
		flags = append(flags, "--engine", engine.URL)
	}
	fleet := rig.NewFleet(t)
	d := deployment{Process: fleet.Start("serve", flags...), fleet: fleet}
	if len(engines) > 1 {
		for _, engine := range engines {
			d.awaitState(engine, "up")
		}
	}
	return d
}

// statusOf returns the line that `respool status` has for an engine, with single spaces.
func (d deployment) statusOf(engine *testkit.Engine) string {
	for line := range strings.Lines(d.fleet.Run("status").Stdout) {
		if strings.Contains(line, engine.URL+" ") {
			return strings.Join(strings.Fields(line), " ")
		}
	}
	return ""
}

// awaitState waits until `respool status` shows an engine in a state that starts with one of these.
func (d deployment) awaitState(engine *testkit.Engine, states ...string) {
	d.T.Helper()
	testkit.Until(d.T, fmt.Sprintf("the status of %s is one of %q", engine.URL, states), func() bool {
		line := d.statusOf(engine)
		for _, state := range states {
			if strings.Contains(line, engine.URL+" "+state) {
				return true
			}
		}
		return false
	})
}

func (d deployment) requireCleanAudit() {
	d.T.Helper()
	audit := d.fleet.Run("audit")
	require.Zero(d.T, audit.Code, audit.Stdout, audit.Stderr)
}

// enqueue creates background responses whose inputs are the name and a number, and returns their ids.
func enqueue(client *rig.Client, name string, count int, fields ...string) (ids []string) {
	client.T.Helper()
	for i := range count {
		ids = append(ids, client.Create(rig.Ask(fmt.Sprint(name, i), append(fields, background)...)).ID)
	}
	return ids
}

// requireAnswer checks that a response has completed with exactly this text.
func requireAnswer(t testing.TB, text string, response *events.Response) {
	t.Helper()
	require.Equal(t, events.Completed, response.Status, "%+v", response.Error)
	require.Equal(t, []string{"message completed " + text}, testkit.Outline(response.Output))
}

// requireAllOK waits for responses that sayOK answers.
func requireAllOK(client *rig.Client, ids []string) {
	client.T.Helper()
	for _, id := range ids {
		requireAnswer(client.T, "ok", client.Settled(id))
	}
}
