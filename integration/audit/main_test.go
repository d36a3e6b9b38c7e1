// Package audit tests the audit, the rebuild, their HTTP routes and the console,
// on real Postgres and NATS.
package audit

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/audit"
	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	streamed   = `"stream":true`
	background = `"background":true`
	tide       = `"tools":[{"type":"function","name":"tide","parameters":{"type":"object"}}]`

	// markup would run a script, were it taken for HTML, and would clear a terminal.
	markup = "<img src=x onerror=\"document.title='run'\"><b>bold</b>\x1b[2J"
)

// play ends each request in the way that its input names.
func play(gate <-chan struct{}) func(*testkit.Call) {
	return func(call *testkit.Call) {
		switch call.Last("user") {
		case "cut":
			call.Think("Look it up.")
			call.Say("Checking.")
			call.ToolCall(0, "tide", `{"port": "Bre`)
			call.Finish("tool_calls", 9)
		case "call":
			call.ToolCall(0, "tide", `{"port": "Brest"}`)
			call.Finish("stop", 9)
		case "length":
			call.Say("The sea is")
			call.Finish("length", 3)
		case "break":
			call.ToolCall(0, "tide", `{"port`)
			call.Drop()
		case "refuse":
			call.Refuse(400, `{"error":{"message":"The prompt is too long."}}`)
		case "markup":
			call.Say(markup)
			call.Raw(fmt.Sprintf(`data: {"choices":[{"finish_reason":%s}]}`+"\n\ndata: [DONE]\n\n", events.JSON(markup)))
		case "wait":
			call.Say("one ")
			if call.Await(gate) {
				call.Say("two")
				call.Finish("stop", 2)
			}
		default:
			call.Say("ok")
			call.Finish("stop", 1)
		}
	}
}

func serve(t *testing.T, script func(*testkit.Call), flags ...string) (*rig.Process, *rig.Fleet) {
	t.Helper()
	fleet := rig.NewFleet(t)
	return fleet.Start("serve", append(flags, "--engine", testkit.NewEngine(t, "scripted", script).URL)...), fleet
}

// printed is what audit --json prints.
type printed struct {
	Findings  []audit.Finding
	Responses []audit.Report
	Summary   audit.Summary
}

func decode(t *testing.T, result rig.Result, code int) (out printed) {
	t.Helper()
	require.Equal(t, code, result.Code, "%s%s", result.Stdout, result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &out), result.Stdout)
	return out
}

// outline returns each finding as "severity code item field: stored -> derived @delta".
func outline(findings []audit.Finding) []string {
	var lines []string
	for _, f := range findings {
		line := fmt.Sprint(f.Severity, " ", f.Code)
		if f.Item != nil {
			line += fmt.Sprint(" ", *f.Item)
		}
		if f.Field != "" {
			line += " " + f.Field
		}
		if f.Stored != "" {
			line += fmt.Sprintf(": %s -> %s", f.Stored, f.Derived)
		}
		if f.Delta != nil {
			line += " @" + f.Delta.Kind
		}
		lines = append(lines, line)
	}
	return lines
}
