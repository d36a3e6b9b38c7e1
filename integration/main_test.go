// Package integration tests the built binary on real Postgres, NATS and engines.
package integration

import (
	"testing"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestMain(m *testing.M) { rig.Main(m) }

// serve starts respool serve in front of a scripted engine of a kind that it does not know.
func serve(t *testing.T, script func(*testkit.Call), flags ...string) (*rig.Process, *testkit.Engine, *rig.Fleet) {
	t.Helper()
	engine, fleet := testkit.NewEngine(t, "scripted", script), rig.NewFleet(t)
	return fleet.Start("serve", append(flags, "--engine", engine.URL)...), engine, fleet
}

func sayOK(call *testkit.Call) {
	call.Say("ok")
	call.Finish("stop", 1)
}

// sayAround sends one word, and another once the gate opens.
func sayAround(gate <-chan struct{}) func(*testkit.Call) {
	return func(call *testkit.Call) {
		call.Say("one ")
		if call.Await(gate) {
			call.Say("two")
			call.Finish("stop", 2)
		}
	}
}

const (
	streamed   = `"stream":true`
	background = `"background":true`
	unstored   = `"store":false`
	tide       = `"tools":[{"type":"function","name":"tide","parameters":{"type":"object"}}]`
)
