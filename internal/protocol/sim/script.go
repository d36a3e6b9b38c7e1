package sim

import (
	"fmt"
	"slices"
	"strings"

	"respool/events"
)

const (
	modelName = "scripted"
	toolName  = "tide"
	rawFormat = "qwen3"
	// unstorableToken makes the store refuse every commit that has it.
	unstorableToken = "<unstorable>"
)

// A script is what the engine says for one response, and what that must become.
// The expected outcome is worked out here, without the fold.
type script struct {
	// name starts each of its words.
	name string
	// raw says that the tokens are text in rawFormat, and not parsed by the engine.
	raw    bool
	tokens []token
	// whole has the items that the tokens would make if no budget cut them.
	whole  []item
	budget *int
	// inputTokens is what the engine says that the prompt has.
	inputTokens int
	// usageComesFirst puts the usage before the finish reason.
	usageComesFirst bool
	finish          string
	status          events.Status
	// unstorable says that one token is unstorableToken, and large that one is split into pieces.
	unstorable, large bool
}

type token struct {
	delta events.Delta
	// item is the index of the item that the token opens or adds to, or noItem. Shows is what it adds.
	item  int
	shows string
}

const noItem = -1

type item struct {
	kind events.ItemType
	text string
}

func newScript(d dice, name string) *script {
	return &script{name: name, raw: d.chance(400), inputTokens: 1, finish: "stop", status: events.Completed}
}

// addReply draws a turn with which a response ends.
func (s *script) addReply(d dice) {
	if d.chance(500) {
		s.addThought(d)
	}
	calls := pick(d, 0, 0, 0, 1, 1, 2)
	if calls == 0 || d.chance(500) {
		s.addAnswer(d)
	}
	for index := range calls {
		s.addCall(d, index, events.FunctionCall, toolName)
	}
	if !s.large && !s.unstorable && len(s.tokens) > 1 && d.chance(150) {
		s.cut(d, 1+d.IntN(len(s.tokens)-1))
	}
}

// say adds a token that shows in the latest item.
func (s *script) say(delta events.Delta, shows string) {
	if s.raw {
		delta = events.Delta{Kind: events.KindText, Text: delta.Text}
	}
	latest := len(s.whole) - 1
	s.tokens = append(s.tokens, token{delta: delta, item: latest, shows: shows})
	s.whole[latest].text += shows
}

// sayWords adds tokens that differ from all others, so that one which is lost or repeated shows.
func (s *script) sayWords(d dice, like events.Delta) {
	for range 1 + d.IntN(6) {
		like.Text = fmt.Sprintf("%sw%dé", s.name, len(s.tokens))
		s.say(like, like.Text)
	}
}

// mark adds a token of the raw format's own.
func (s *script) mark(marker string) {
	if s.raw {
		s.tokens = append(s.tokens, token{delta: events.Delta{Kind: events.KindText, Text: marker}, item: noItem})
	}
}

func (s *script) addThought(d dice) {
	s.whole = append(s.whole, item{kind: events.Reasoning})
	s.mark("<think>")
	s.sayWords(d, events.Delta{Kind: events.KindReasoning})
	s.mark("</think>")
}

func (s *script) addMessage(d dice) {
	s.whole = append(s.whole, item{kind: events.Message})
	s.sayWords(d, events.Delta{Kind: events.KindText})
}

// addAnswer adds a message that may end with a rare token.
func (s *script) addAnswer(d dice) {
	s.addMessage(d)
	var rare string
	switch {
	case d.chance(3):
		s.unstorable, rare = true, unstorableToken
	case d.chance(2):
		// Such a token leaves a log too long for its last commit to seal, and uses up a batch's room for endings.
		s.large, rare = true, strings.Repeat("é", pick(d, 7_000, 70_000))
	default:
		return
	}
	s.say(events.Delta{Kind: events.KindText, Text: rare}, rare)
}

func (s *script) addCall(d dice, index int, kind events.ItemType, function string) {
	s.whole = append(s.whole, item{kind: kind})
	const opening, closing = `{"port":"`, `"}`
	fragment := events.Delta{Kind: events.KindCall, Call: &events.CallHead{Index: &index}}
	if s.raw {
		s.say(events.Delta{Text: `<tool_call>{"name":"` + function + `","arguments":` + opening}, opening)
	} else {
		head := &events.CallHead{Index: &index, ID: fmt.Sprint("call", index), Name: function}
		s.say(events.Delta{Kind: events.KindCall, Call: head, Text: opening}, opening)
		s.finish = "tool_calls"
	}
	s.sayWords(d, fragment)
	fragment.Text = closing
	s.say(fragment, closing)
	s.mark("}</tool_call>")
}

// cut ends the script at a token budget.
func (s *script) cut(d dice, budget int) {
	last, next := s.tokens[budget-1], s.tokens[budget]
	s.tokens, s.budget, s.status, s.finish = s.tokens[:budget], &budget, events.Incomplete, "length"
	// Some engines report a call that the budget cut as a finished one.
	insideCall := last.delta.Kind == events.KindCall && next.item == last.item
	if insideCall && d.chance(500) {
		s.finish = "tool_calls"
	}
}

// said returns the items that the tokens make.
func (s *script) said() []item {
	var items []item
	for _, t := range s.tokens {
		if t.item == len(items) {
			items = append(items, item{kind: s.whole[t.item].kind})
		}
		if t.item != noItem {
			items[t.item].text += t.shows
		}
	}
	return items
}

// after returns the deltas of an attempt that goes on from earlier text, which
// may be nil. It reports false if that text is not how the script starts.
func (s *script) after(resume *events.Resume) ([]events.Delta, bool) {
	var (
		deltas  []events.Delta
		earlier string
		tokens  int
	)
	hasTranscript := resume != nil && resume.Transcript != nil
	if hasTranscript {
		for _, segment := range resume.Transcript.Segments {
			earlier += segment.Text
		}
		deltas = append(deltas, events.Delta{Kind: events.KindContinue, Text: events.ContinueAgain})
	} else if resume != nil {
		earlier = resume.Reasoning + resume.Text
	}
	if s.raw {
		deltas = append(deltas, events.Delta{Kind: events.KindRaw, Raw: &events.Raw{Format: rawFormat, Continued: resume != nil}})
	}
	for _, t := range s.tokens {
		common := min(len(earlier), len(t.delta.Text))
		if earlier[:common] != t.delta.Text[:common] {
			return nil, false
		}
		earlier, t.delta.Text = earlier[common:], t.delta.Text[common:]
		if t.delta.Text != "" {
			deltas = append(deltas, t.delta)
			tokens++
		}
	}
	if hasTranscript {
		tokens = len(s.tokens) // such a run reports the usage of all attempts
	}
	ending := []events.Delta{
		{Kind: events.KindFinish, Text: s.finish},
		{Kind: events.KindUsage, Usage: &events.Usage{InputTokens: s.inputTokens, OutputTokens: tokens}},
	}
	if s.usageComesFirst {
		slices.Reverse(ending)
	}
	return append(deltas, ending...), earlier == ""
}
