package tools

import (
	"fmt"
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

// A midCall is a response with one call under way. Two more have their results committed: one of the round before, and one of its own.
type midCall struct {
	id, tool string
	server   *mcpserver.Server
	// waiting is the execution of the call that is under way.
	waiting *mcpserver.Execution
	stream  *rig.Stream
}

// startMidCalls returns one for a read-only tool, an idempotent one, and one with effects.
func (s *scene) startMidCalls(client *rig.Client) (all []*midCall) {
	for _, name := range []string{mcpserver.Read, mcpserver.Put, mcpserver.Send} {
		server := s.host.Add(mcpserver.Options{})
		earlier := call{mcpserver.Large, mcpserver.Arguments{Text: "earlier", Repeat: 1}}
		beside := call{mcpserver.Large, mcpserver.Arguments{Text: "beside", Repeat: 1}}
		all = append(all, &midCall{id: begin(client, server, round{earlier}, round{beside, held(name, "a")}), tool: name, server: server})
	}
	for _, m := range all {
		m.waiting = m.server.Await(s.t, m.tool, 1)
		m.stream = client.Replay(m.id).Until(events.MCPCallCompleted).Until(events.MCPCallCompleted)
	}
	return all
}

// end reads on from where the client was, and checks that no committed result was fetched again.
func (m *midCall) end(client *rig.Client) *events.Response {
	response := client.Resume(m.stream).End()
	assert.Equal(client.T, 2, m.server.Count(mcpserver.Large))
	return response
}

// requireUndisturbed lets the calls finish, and checks that each ran once.
func requireUndisturbed(client *rig.Client, all []*midCall) {
	for _, m := range all {
		requireResults(client.T, m.end(client), "earlier", "beside", m.tool+": a")
		assert.Equal(client.T, 1, m.server.Count(m.tool), m.tool)
	}
}

func release(all []*midCall) {
	for _, m := range all {
		m.server.Release(gate)
	}
}

// requireRecovery checks what becomes of calls whose executor has gone: only those that are safe to repeat are made again.
func requireRecovery(client *rig.Client, all []*midCall) {
	t := client.T
	release(all)
	for _, m := range all {
		response := m.end(client)
		if m.tool != mcpserver.Send {
			requireResults(t, response, "earlier", "beside", m.tool+": a")
			assert.Equal(t, 2, m.server.Count(m.tool), m.tool)
			continue
		}
		requireUnknown(t, response)
		next := client.Create(rig.Ask("What happened?", tool(m.server.URL), fmt.Sprintf(`"previous_response_id":%q`, m.id)))
		assert.Contains(t, answerOf(t, next), "[earlier|beside|Error: "+events.MessageOutcomeUnknown)
		assert.Equal(t, 1, m.server.Count(mcpserver.Send))
	}
}

func TestServeIsKilledDuringCalls(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	serve := s.Start("serve", s.serveFlags("--projector-lease", "1s")...)
	calls := s.startMidCalls(serve.Client)
	serve.Kill()
	serve.Relaunch()
	serve.AwaitReady()
	requireRecovery(serve.Client, calls)
	s.requireCleanAudit()
}

// startWithExecutorAlone returns a serve that makes no calls, and an executor.
func (s *scene) startWithExecutorAlone(flags ...string) (serve, executor *rig.Process) {
	executor = rig.Launch(s.t, []string{"RESPOOL_MCP_ALLOW=https://tools.example, " + s.host.URL}, s.Args("executor", flags...)...)
	serve = s.Start("serve", s.serveFlags("--no-executor")...)
	executor.AwaitReady()
	return serve, executor
}

func TestAnExecutorIsKilledDuringCalls(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	serve, executor := s.startWithExecutorAlone()
	calls := s.startMidCalls(serve.Client)
	assert.True(t, hasMetric(executor, "respool_executor_slots 64"))
	busy := regexp.MustCompile(`EXECUTOR +STATE +BUSY/SLOTS\n\S+-tools +up +3/64\n\n`)
	testkit.Until(t, "the status shows one executor, with the three steps", func() bool { return busy.MatchString(s.Run("status").Stdout) })
	assert.NotContains(t, string(serve.Do(http.MethodGet, "/metrics", "").Body), "respool_executor")
	executor.Kill()
	executor.Relaunch()
	requireRecovery(serve.Client, calls)
	s.requireCleanAudit()
}

func TestAnExecutorsDrainRunsOutDuringCalls(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	serve, executor := s.startWithExecutorAlone("--drain-timeout", "0s")
	calls := s.startMidCalls(serve.Client)
	executor.Stop()
	for _, m := range calls {
		testkit.Receive(t, "the tool's cancel", m.waiting.Cancelled)
	}
	executor.Relaunch()
	requireRecovery(serve.Client, calls)
	effectful := callsOf(serve.Get(calls[2].id))[2]
	assert.Contains(t, effectful.MCP.Error.Message, "shutting down", "the executor itself should have reported the call")
	s.requireCleanAudit()
}

func TestAProjectorIsKilledDuringCalls(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	api := rig.Launch(t, nil, s.Args("api", "--mcp-allow", s.host.URL)...)
	worker := rig.Launch(t, nil, s.Args("worker", "--engine", s.engine.URL)...)
	projector := s.Start("projector", "--projector-lease", "1s")
	worker.AwaitReady()
	api.AwaitReady()
	calls := s.startMidCalls(api.Client)

	projector.Kill()
	// One result comes while there is no projector, and the others once there is one again.
	release(calls[2:])
	testkit.Until(t, "the executor has that result", func() bool {
		return hasMetric(api, `respool_mcp_tasks_total{outcome="result",task="call"} 7`)
	})
	projector.Relaunch()
	requireUndisturbed(api.Client, calls[2:])
	release(calls[:2])
	requireUndisturbed(api.Client, calls[:2])
	s.requireCleanAudit()
}

func TestServeLetsCallsFinishWhenItDrains(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	serve := s.Start("serve", s.serveFlags("--drain-timeout", "1m")...)
	calls := s.startMidCalls(serve.Client)
	serve.Signal(syscall.SIGTERM)
	testkit.Until(t, "the executor takes no more work", func() bool { return hasMetric(serve, "respool_executor_slots 0") })
	require.False(t, serve.Ready())
	release(calls)
	testkit.Until(t, "serve has stopped", serve.Exited)

	serve.Relaunch()
	serve.AwaitReady()
	requireUndisturbed(serve.Client, calls)
	s.requireCleanAudit()
}
