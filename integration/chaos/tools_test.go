package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
	"respool/internal/wait"
	"respool/store"
)

const (
	serverLabel = "desk"
	toolTime    = 300 * time.Millisecond
)

// A toolServer is a real MCP server whose tools count their runs by their arguments, which no two calls share.
type toolServer struct {
	*mcpserver.Server

	mu   sync.Mutex
	runs map[string]int
	// gate is nil unless the tools are held. held then has the arguments of the calls that wait for it.
	gate chan struct{}
	held map[string]bool
}

func startToolServer(t testing.TB) *toolServer {
	s := &toolServer{Server: mcpserver.Start(t, mcpserver.Options{}), runs: map[string]int{}}
	for name, annotations := range map[string]*mcp.ToolAnnotations{
		mcpserver.Read: {ReadOnlyHint: true}, mcpserver.Put: {IdempotentHint: true}, mcpserver.Send: nil,
	} {
		s.MCP.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(mcpserver.Schema), Annotations: annotations}, s.run)
	}
	t.Cleanup(s.release)
	return s
}

// tool returns the server as a request names it.
func (s *toolServer) tool() tool {
	return tool{Type: events.ToolMCP, Label: serverLabel, URL: s.URL, Approval: events.ApproveNever}
}

// run has its effect first, so that a call which is interrupted has nearly always had it.
func (s *toolServer) run(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	arguments := string(request.Params.Arguments)
	s.mu.Lock()
	s.runs[arguments]++
	number, gate := s.runs[arguments], s.gate
	if gate != nil {
		s.held[arguments] = true
	}
	s.mu.Unlock()

	if gate != nil {
		<-gate
	}
	wait.For(ctx, toolTime)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: resultOf(arguments, number)}}}, nil
}

func resultOf(arguments string, run int) string { return fmt.Sprintf("%s, run %d", arguments, run) }

// hold keeps every further call from answering, until release.
func (s *toolServer) hold() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gate, s.held = make(chan struct{}), map[string]bool{}
}

func (s *toolServer) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gate != nil {
		close(s.gate)
	}
	s.gate, s.held = nil, nil
}

func (s *toolServer) heldCalls() map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.held)
}

func (s *toolServer) runsSoFar() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.runs)
}

// holdCalls returns once every executor waits for a round that is safe to repeat, and for one that is not.
// The next fault is then sure to interrupt both.
func (f *fleet) holdCalls() {
	const loops = 8
	f.tools.hold()
	for f.countHeldRounds() < replicas*roundsPerLoop {
		enough := len(f.tools.heldCalls()) + loops*callsPerRound
		f.load.add(loops, func(r *request) {
			r.beLoop(f.tools, uint64(len(f.load.added))) // odd and even in turn
			r.Background, r.Tier = true, ""
		})
		testkit.Until(f.t, "the new loops wait for their calls", func() bool { return len(f.tools.heldCalls()) >= enough })
	}
}

// countHeldRounds counts each kind of round once for each executor that waits for one.
func (f *fleet) countHeldRounds() int {
	ctx, held := f.t.Context(), f.tools.heldCalls()
	if len(held) == 0 {
		return 0
	}
	s, err := store.Open(ctx, f.postgres.url)
	require.NoError(f.t, err)
	defer s.Close()

	type round struct{ executor, firstTool string }
	rounds := map[round]bool{}
	for _, id := range testkit.Query[[]string](f.t, f.postgres.url, `SELECT array_agg(response_id) FROM live WHERE running`) {
		start := lastStart(readDeltas(f.t, s, id))
		work, err := s.ToolWork(ctx, id, start.Attempt) // it fails for any other run than an executor's
		if err == nil && len(work.Tasks) == callsPerRound && held[work.Tasks[0].Arguments] {
			rounds[round{start.Worker, work.Tasks[0].Name}] = true
		}
	}
	return len(rounds)
}

func lastStart(deltas []events.Delta) (start *events.Start) {
	for _, delta := range deltas {
		if delta.Kind == events.KindStart {
			start = delta.Start
		}
	}
	return start
}
