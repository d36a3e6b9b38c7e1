package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

// A task is what a prompt asks of the scripted engine.
type task string

const (
	recite task = "Recite"
	// callTool says the first few tokens, and passes the others to a tool.
	callTool task = "Call"
	// loop makes two rounds of MCP calls, and then recites.
	loop task = "Loop"
	// crash makes the engine drop all its connections, before any output.
	crash task = "Crash"
)

const (
	toolName = "note"
	// tokensBeforeCall is how many tokens of the task callTool are text.
	tokensBeforeCall = 3
	// roundsPerLoop and callsPerRound are the shape of the task loop.
	roundsPerLoop, callsPerRound = 2, 2
)

// A prompt determines the scripted engine's whole answer.
type prompt struct {
	task   task
	key    uint64
	length int
}

const promptFormat = "%s %d in %d tokens."

func (p prompt) String() string { return fmt.Sprintf(promptFormat, p.task, p.key, p.length) }

func parsePrompt(text string) (p prompt, err error) {
	_, err = fmt.Sscanf(text, promptFormat, &p.task, &p.key, &p.length)
	return p, err
}

// tokens all differ, so that one which is repeated, lost or another response's shows.
func (p prompt) tokens() []string {
	endings := []string{" ", " ", "\n", "é", "潮", "🌊", `"`, `\`, "<", "\x00"}
	random := rand.New(rand.NewPCG(p.key, 0))
	tokens := make([]string, p.length)
	for i := range tokens {
		tokens[i] = fmt.Sprintf("%d:%x%s", i, random.Uint32(), endings[random.IntN(len(endings))])
	}
	return tokens
}

// answer returns the tokens of the text, and then those of a call's arguments, which together are one JSON object.
func (p prompt) answer() (text, arguments []string) {
	tokens := p.tokens()
	if p.task != callTool {
		return tokens, nil
	}
	before := `{"tokens":[`
	for _, token := range tokens[tokensBeforeCall:] {
		arguments = append(arguments, before+string(events.JSON(token)))
		before = ","
	}
	arguments[len(arguments)-1] += "]}"
	return tokens[:tokensBeforeCall], arguments
}

// An mcpCall is one of a loop's.
type mcpCall struct{ tool, arguments string }

// fragments are the tokens of the call's arguments.
func (c mcpCall) fragments() []string {
	return []string{c.arguments[:len(c.arguments)/2], c.arguments[len(c.arguments)/2:]}
}

// calls returns those of both rounds. One round is safe to repeat and the other is not, in either order.
func (p prompt) calls() (calls []mcpCall) {
	if p.task != loop {
		return nil
	}
	tools := []string{mcpserver.Put, mcpserver.Read, mcpserver.Send, mcpserver.Read}
	if p.key%2 == 1 {
		tools = slices.Concat(tools[callsPerRound:], tools[:callsPerRound])
	}
	for i, tool := range tools {
		calls = append(calls, mcpCall{tool: tool, arguments: fmt.Sprintf(`{"text":"%d/%d"}`, p.key, i)})
	}
	return calls
}

// said returns all of the engine's text and arguments, in order.
func (p prompt) said() string {
	said := ""
	for _, call := range p.calls() {
		said += call.arguments
	}
	return said + strings.Join(slices.Concat(p.answer()), "")
}

// An ending is what the checker compares of a response that has ended.
type ending struct {
	status events.Status
	// output is an outline of the items.
	output []string
	tokens int
}

// ending returns how a response to the prompt must end. Only the task recite is ever given a budget.
func (p prompt) ending(budget *int) ending {
	if p.task == crash {
		return ending{status: events.Failed}
	}
	text, arguments := p.answer()
	status := events.Completed
	if budget != nil && *budget < len(text) {
		text, status = text[:*budget], events.Incomplete
	}
	var output []string
	tokens := len(text) + len(arguments)
	if p.task == loop {
		output = append(output, "mcp_list_tools completed ")
	}
	for _, call := range p.calls() {
		output = append(output, "mcp_call completed "+call.tool+call.arguments)
		tokens += len(call.fragments())
	}
	output = append(output, fmt.Sprintf("message %s %s", status, strings.Join(text, "")))
	if arguments != nil {
		output = append(output, "function_call completed "+toolName+strings.Join(arguments, ""))
	}
	return ending{status: status, output: output, tokens: tokens}
}

func endingOf(response *events.Response) ending {
	got := ending{status: response.Status, output: testkit.Outline(response.Output)}
	if response.Usage != nil {
		got.tokens = response.Usage.OutputTokens
	}
	return got
}
