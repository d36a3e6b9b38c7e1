//go:build memory

package memory

import (
	"testing"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestOneShortReplyTakesLittleMemory(t *testing.T) {
	engine := testkit.NewEngine(t, "scripted", func(call *testkit.Call) {
		call.Say("ok")
		call.Finish("stop", 1)
	})
	server := rig.NewFleet(t).Start("serve", "--engine", engine.URL)
	server.Create(rig.Ask("hello"))
	assertPeak(t, "serve", server, processCap/5)
}
