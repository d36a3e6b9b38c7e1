package gpu

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func called(id string) events.Item {
	return events.Item{Type: events.FunctionCall, CallID: id, Name: "a"}
}

func resultOf(id, text string) events.Item {
	return events.Item{Type: events.FunctionCallOutput, CallID: id, Output: &events.CallOutput{Text: text}}
}

func thought(text string) events.Item {
	return events.Item{Type: events.Reasoning, Content: []events.Part{{Type: events.ReasoningText, Text: text}}}
}

// outline writes each message as its role, its thought in brackets, its text, and its calls.
func outline(messages []message) string {
	var lines []string
	for _, m := range messages {
		line := m.Role + ":"
		if m.ReasoningContent != "" {
			line += "(" + m.ReasoningContent + ")"
		}
		line += m.Content.text
		for _, part := range m.Content.parts {
			line += "[" + part.Type + "]"
		}
		for _, call := range m.Calls {
			line += call.Function.Name + call.Function.Arguments
		}
		lines = append(lines, strings.NewReplacer("\n\n", "+", "\n", "").Replace(line))
	}
	return strings.Join(lines, " ")
}

func TestAHistoryFitsStrictTemplates(t *testing.T) {
	question, answer, note := said(events.User, "q"), said(events.Assistant, "a"), said(events.Developer, "n")
	image := events.Item{Type: events.Message, Role: events.User, Content: []events.Part{{Type: events.InputImage, ImageURL: "data:x"}}}
	search := events.Item{Type: events.ToolSearchCall, CallID: "s", Name: events.ToolSearchFunction, Arguments: `{"query":"x"}`}
	for want, items := range map[string][]events.Item{
		"user:q+q+q":                   {question, question, said(events.User, ""), question},
		"user:[text][image_url][text]": {question, image, question},
		"user:q+q":                     {question, said(events.Assistant, " \n"), question},
		"user:q+q assistant:a":         {question, thought("cut"), question, answer},
		"user:q":                       {question, {Type: events.Message, Role: events.Assistant}},
		"user:":                        {said(events.Assistant, "")},

		"system:n+s user:q+<system>n</system>":           {note, said(events.System, "s"), question, note},
		"user:q assistant:a user:<system>n</system>+q":   {question, answer, note, question},
		"user:q assistant:(t)a user:<system>n</system>":  {question, thought("t"), note, answer},
		"user:q assistant:a{} tool:r+<system>n</system>": {question, called("1"), resultOf("1", "r"), note},
		"user:q assistant:a{}a{} tool:r tool:s+<system>n</system>": {
			question, called("1"), note, called("2"), resultOf("2", "s"), resultOf("1", "r"),
		},

		`user:q assistant:tool_search{"query":"x"} tool:[]`: {question, search, {Type: events.ToolSearchOutput, CallID: "s"}},
	} {
		require.Equal(t, want, outline(buildMessages(&events.Prompt{Items: items}, historyFacts{})))
	}
}

func TestAThoughtToContinueStaysTheLastMessage(t *testing.T) {
	items := []events.Item{said(events.User, "q"), thought("t"), said(events.System, "n"), thought("u")}
	messages := buildMessages(&events.Prompt{Items: items, Continue: true}, historyFacts{})
	require.Equal(t, "user:q+<system>n</system> assistant:(t+u)", outline(messages))
}

func TestALongerHistoryStartsWithTheSamePrompt(t *testing.T) {
	g := generation{engine: &Engine{}, kind: unknownKind, format: shortIDFormat}
	items := []events.Item{said(events.System, "rules")}
	earlier := ""
	for turn := range 4 {
		reminder := said(events.System, fmt.Sprint(turn, " turns are gone"))
		items = append(items, said(events.User, "q"), reminder, called("call_0"), resultOf("call_0", "r"), reminder)
		messages := string(events.JSON(g.newChatRequest(&events.Prompt{Items: items}).Messages))
		require.True(t, strings.HasPrefix(messages, earlier), messages)
		earlier = strings.TrimSuffix(messages, "]")
		items = append(items, said(events.Assistant, "a"))
	}
}

func TestShortCallIDsAreDistinctAndPaired(t *testing.T) {
	items := []events.Item{said(events.User, "q")}
	for _, ids := range [][]string{{"abcDEF123", "call_1", "call_1"}, {"abcDEF123", "toolu_01é", "x"}} {
		for _, id := range ids {
			items = append(items, called(id))
		}
		for _, id := range ids {
			items = append(items, resultOf(id, "r"))
		}
	}
	var calls, results []string
	g := generation{engine: &Engine{}, kind: unknownKind, format: shortIDFormat}
	for _, m := range g.newChatRequest(&events.Prompt{Items: items}).Messages {
		for _, call := range m.Calls {
			require.Regexp(t, "^[A-Za-z0-9]{9}$", call.ID)
			require.NotContains(t, calls, call.ID)
			calls = append(calls, call.ID)
		}
		if m.Role == roleTool {
			results = append(results, m.CallID)
		}
	}
	require.Len(t, calls, 6)
	require.Equal(t, calls, results)
	require.Equal(t, "abcDEF123", calls[0], "an id that the model made is kept")
}
