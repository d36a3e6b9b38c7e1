package prefix

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
)

func message(role events.Role, text string) events.Item {
	return events.Item{Type: events.Message, Role: role, Content: []events.Part{{Type: events.InputText, Text: text}}}
}

func user(text string) events.Item { return message(events.User, text) }

func of(items ...events.Item) []schedule.Prefix {
	return Of("acme", &events.Prompt{Request: events.Request{Model: "m"}, Items: items})
}

// shared returns the length in tokens of the longest prefix that is in both lists.
func shared(a, b []schedule.Prefix) (tokens int) {
	for _, prefix := range a {
		if slices.Contains(b, prefix) {
			tokens = prefix.Tokens
		}
	}
	return tokens
}

// Replicas of different builds must agree.
func TestTheHashesNeverChange(t *testing.T) {
	require.Equal(t, []schedule.Prefix{{Hash: 0x9eda741fc91d3ff0, Tokens: 3}}, of(message(events.System, "Be brief."), user("Why?")))
}

func TestTenantsAndModelsShareNothing(t *testing.T) {
	items := []events.Item{user(strings.Repeat("a", 5000))}
	require.Zero(t, shared(of(items...), Of("other", &events.Prompt{Request: events.Request{Model: "m"}, Items: items})))
	require.Zero(t, shared(of(items...), Of("acme", &events.Prompt{Request: events.Request{Model: "n"}, Items: items})))
	require.NotEqual(t, CacheKey("a", "m", "k"), CacheKey("b", "m", "k"))
	require.NotEqual(t, CacheKey("a", "m", "k"), CacheKey("a", "", "mk"))
	require.Zero(t, CacheKey("a", "m", ""))
}

func TestASystemPromptIsHashedButEndsNoPrefix(t *testing.T) {
	system, developer := message(events.System, strings.Repeat("s", 40_000)), message(events.Developer, "d")
	require.Zero(t, shared(of(system, developer, user("one")), of(system, developer, user("two"))))
	require.Zero(t, shared(of(system, user("one")), of(developer, user("one"))))
	require.Equal(t, 10_001, of(system, user("four"))[0].Tokens)
}

func TestEachTurnContainsTheWholePromptOfTheLastSeven(t *testing.T) {
	call := events.Item{Type: events.FunctionCall, Name: "f", Arguments: "{}"}
	output := events.Item{Type: events.FunctionCallOutput, Output: &events.CallOutput{Text: "result"}}
	items := []events.Item{user("start")}
	var wholes []schedule.Prefix
	for turn := range 40 {
		prefixes := of(items...)
		wholes = append(wholes, prefixes[len(prefixes)-1])
		require.Subset(t, prefixes, wholes[max(0, len(wholes)-recentInputs):])
		require.Equal(t, wholes[0], prefixes[0])
		if turn%2 == 0 {
			items = append(items, message(events.Assistant, "answer"), user("more"))
		} else {
			items = slices.Concat(items, slices.Repeat([]events.Item{call}, 10), slices.Repeat([]events.Item{output}, 10))
		}
	}
}

func TestALongMessageMatchesToWithinAnEighth(t *testing.T) {
	for size := 512; size < 2_000_000; size += size/3 + 1 {
		document := strings.Repeat("d", size)
		tokens := shared(of(user(document+"Who?")), of(user(document+"When, and for how long?")))
		require.InEpsilon(t, size/bytesPerToken, tokens, 0.12, size)
	}
}

func TestAnImageIsHashedWholeAndHasAFixedSize(t *testing.T) {
	image := func(end string) events.Item {
		return events.Item{Role: events.User, Content: []events.Part{{Type: events.InputImage, ImageURL: strings.Repeat("i", 50_000) + end}}}
	}
	require.Len(t, of(image("a")), 1)
	require.Equal(t, imageTokens, shared(of(image("a")), of(image("a"), user("What?"))))
	require.Zero(t, shared(of(image("a")), of(image("b"))))
}

func TestAHugePromptHasTheMostPrefixesInOrder(t *testing.T) {
	items := slices.Repeat([]events.Item{user(strings.Repeat("u", 500_001)), message(events.Assistant, "answer")}, 24)
	prefixes := of(items...)
	require.Len(t, prefixes, Max)
	require.True(t, slices.IsSortedFunc(prefixes, func(a, b schedule.Prefix) int { return a.Tokens - b.Tokens }))
	require.Equal(t, 24*500_007/bytesPerToken, prefixes[Max-1].Tokens)
}

func BenchmarkOf100KB(b *testing.B) {
	text := strings.Repeat("word ", 200)
	items := slices.Repeat([]events.Item{user(text), message(events.Assistant, text)}, 50)
	b.SetBytes(100_000)
	b.ReportAllocs()
	for b.Loop() {
		of(items...)
	}
}
