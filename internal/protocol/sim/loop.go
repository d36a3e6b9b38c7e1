package sim

import (
	"fmt"
	"slices"
	"time"

	"respool/events"
	"respool/store"
)

const (
	// callsAtOnce is the most calls that one step makes.
	callsAtOnce = 16
	// A context of longContext tokens is compacted, and no other.
	compactionThreshold, longContext = 10_000, 20_000
)

// A loop is the plan of a response that calls MCP tools, and how far the commits have brought it.
type loop struct {
	// listing is nil if the history has listed the tools.
	listing  *call
	approved []*call
	// turns are the generations, in order. One of them may be a summary.
	turns []*turn
	// calls has the approved ones and those of every turn, and byArguments finds them.
	calls       []*call
	byArguments map[string]*call
	maxRounds   int
	compacts    bool

	// finished counts the turns whose end is committed.
	finished int
	// isFinishing says that the current turn's finish reason is committed. The turn is then whole, however its attempt ends.
	isFinishing bool
}

// A turn is a generation of a loop.
type turn struct {
	*script
	calls     []*call
	isSummary bool
	// hasUsage says that the engine's usage is committed. A stream may break just before it.
	hasUsage bool
}

func drawLoop(d dice) *loop {
	rounds := pick(d, 0, 1, 1, 1, 2, 3)
	l := &loop{byArguments: map[string]*call{}, maxRounds: rounds + 2, compacts: d.chance(200)}
	if d.chance(400) {
		l.listing = &call{takes: time.Millisecond}
	}
	if rounds == 0 || d.chance(100) {
		l.approve(d)
	}
	summaryBefore := d.IntN(rounds + 1)
	for round := range rounds + 1 {
		if l.compacts && round == summaryBefore {
			l.addSummary(d)
		}
		if round < rounds {
			l.addRound(d)
		}
	}
	l.addLastTurn(d, rounds)
	return l
}

// addCall draws what the server will do with a call of the next turn, or with an approved one.
func (l *loop) addCall(d dice, tool *events.MCPTool, arguments string) *call {
	c := &call{
		tool: tool, arguments: arguments, takes: pick(d, time.Millisecond, 20*time.Millisecond, 500*time.Millisecond),
		fails: d.chance(100), large: !l.compacts && d.chance(2), unstorable: d.chance(2),
	}
	l.calls, l.byArguments[arguments] = append(l.calls, c), c
	return c
}

func (l *loop) approve(d dice) {
	for i := range 1 + d.IntN(2) {
		c := l.addCall(d, payTool, fmt.Sprintf(`{"approved":%d}`, i))
		if d.chance(250) {
			c.madeEarlier, c.fails, c.large, c.unstorable = true, false, false, false
			c.answer()
		}
		l.approved = append(l.approved, c)
	}
}

// addTurn names the turn's script, so that its words, and with them its calls' arguments, are no other turn's.
func (l *loop) addTurn(d dice) *turn {
	t := &turn{script: newScript(d, fmt.Sprint("t", len(l.turns)))}
	t.inputTokens += len(l.turns)
	l.turns = append(l.turns, t)
	return t
}

func (l *loop) addSummary(d dice) {
	if len(l.turns) > 0 {
		// Only the usage tells of the long context, so the turn must not end without it.
		l.last().inputTokens, l.last().usageComesFirst = longContext, true
	}
	t := l.addTurn(d)
	t.isSummary = true
	if d.chance(300) {
		t.addThought(d)
	}
	t.addMessage(d)
}

// addRound adds a turn that calls the server. Many have only calls that are safe to repeat, since one that is not ends the retries.
func (l *loop) addRound(d dice) *turn {
	t := l.addTurn(d)
	if d.chance(200) {
		t.addThought(d)
	}
	if d.chance(200) {
		t.addMessage(d)
	}
	count := pick(d, 1, 1, 2, 3)
	if d.chance(30) {
		count = callsAtOnce + 1 + d.IntN(3)
	}
	tools := []*events.MCPTool{readTool, putTool, payTool}[:pick(d, 2, 3, 3)]
	for index := range count {
		tool := pick(d, tools...)
		t.addCall(d, index, events.MCPCall, events.FunctionName(serverLabel, tool.Name))
		c := l.addCall(d, tool, t.whole[len(t.whole)-1].text)
		c.after = len(l.turns)
		t.calls = append(t.calls, c)
	}
	return t
}

// addLastTurn ends the loop with calls that are cut, with calls after which no round is left, or as any other response ends.
func (l *loop) addLastTurn(d dice, rounds int) {
	switch d.IntN(10) {
	case 0:
		t := l.addRound(d)
		t.cut(d, 1+d.IntN(len(t.tokens)-1))
		for _, c := range t.calls {
			c.isCut = true
		}
	case 1:
		l.addRound(d).status, l.maxRounds = events.Incomplete, rounds+1
	default:
		l.addTurn(d).addReply(d)
	}
}

func (l *loop) last() *turn { return l.turns[len(l.turns)-1] }

// current returns the turn that is being generated, or the next.
func (l *loop) current() *turn { return l.turns[min(l.finished, len(l.turns)-1)] }

// noteWrite follows a commit.
func (l *loop) noteWrite(w *store.Write) {
	for i := range w.Deltas {
		switch w.Deltas[i].Kind {
		case events.KindUsage:
			l.current().hasUsage = true
		case events.KindFinish:
			l.isFinishing = true
		case events.KindClose, events.KindLost:
			if l.isFinishing {
				l.finished, l.isFinishing = l.finished+1, false
			}
		}
	}
	for _, item := range w.Items {
		c := l.byArguments[item.Arguments]
		if item.Type == events.MCPList {
			c = l.listing
		}
		if c != nil && item.Status != events.InProgress {
			c.settled = &item
		}
	}
}

func (l *loop) callFor(task events.ToolTask) *call {
	if task.Name == "" {
		return l.listing
	}
	return l.byArguments[task.Arguments]
}

// budgetAfter returns what is left of max_output_tokens after this many turns, or nil if there is no limit. A summary takes none.
func (l *loop) budgetAfter(turns int) *int {
	if l.last().budget == nil {
		return nil
	}
	budget := 0
	for _, t := range l.turns[turns:] {
		if !t.isSummary {
			budget += len(t.tokens)
		}
	}
	return &budget
}

// steps is how many attempts the loop takes if nothing goes wrong.
func (l *loop) steps() int {
	stepsFor := func(calls []*call) int { return (len(calls) + callsAtOnce - 1) / callsAtOnce }
	steps := stepsFor(l.approved)
	if l.listing != nil {
		steps++
	}
	for _, t := range l.turns {
		steps += 1 + stepsFor(t.calls)
	}
	return steps
}

// itemsBeforeLastTurn returns the start of the output.
func (l *loop) itemsBeforeLastTurn() (items []item) {
	if l.listing != nil {
		items = append(items, item{kind: events.MCPList})
	}
	for _, c := range l.approved {
		items = append(items, item{kind: events.MCPCall, text: c.arguments})
	}
	for _, t := range l.turns[:len(l.turns)-1] {
		if t.isSummary {
			items = append(items, item{kind: events.CompactionItem})
		} else {
			items = append(items, t.whole...)
		}
	}
	return items
}

func (l *loop) hasCall(matches func(*call) bool) bool { return slices.ContainsFunc(l.calls, matches) }

var cipher = events.NewReasoningCipher([]byte("key"), "tenant", [16]byte{})

// describe adds to a request what the gateway would.
func (l *loop) describe(request *events.Request) {
	server := events.MCPServer{Label: serverLabel, Approval: events.MCPApproval{Mode: events.ApproveNever}}
	request.MCP = &events.MCP{Servers: []events.MCPServer{server}, MaxRounds: l.maxRounds}
	request.MaxOutputTokens = l.budgetAfter(0)
	if l.listing == nil {
		request.MCP.Lists = map[string][]events.MCPTool{serverLabel: serverTools}
	}
	for i, c := range l.approved {
		approved := events.ApprovedCall{RequestID: fmt.Sprint("approval", i), Server: serverLabel, Name: c.tool.Name, Arguments: c.arguments}
		if c.madeEarlier {
			approved.Earlier = &events.Item{
				Type: events.MCPCall, Status: events.Completed, Output: &events.CallOutput{Text: c.answers[0]}, MCP: &events.MCPDetails{},
			}
		}
		request.MCP.Approved = append(request.MCP.Approved, approved)
	}
	if l.compacts {
		request.Compaction = &events.Compaction{Threshold: compactionThreshold, Cipher: cipher}
		if l.turns[0].isSummary {
			request.Compaction.PromptTokens = longContext
		}
	}
}
