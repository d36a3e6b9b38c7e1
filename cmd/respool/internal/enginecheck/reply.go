package enginecheck

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"respool/events"
)

// A reply is an ended response, as a client would see it.
type reply struct {
	status       events.Status
	items        []events.Item
	usage        events.Usage
	stopSequence string
	// problem is the message of a failed response. refused says that a client would get it as a 400.
	problem string
	refused bool

	attempts int
	// beforeBreak is the output that the last attempt went on from, and way is how it did, as a KindContinue delta names it.
	beforeBreak []events.Segment
	way         string
}

func (r *reply) itemsOf(kind events.ItemType) []events.Item {
	return slices.DeleteFunc(slices.Clone(r.items), func(item events.Item) bool { return item.Type != kind })
}

func (r *reply) has(kind events.ItemType) bool { return len(r.itemsOf(kind)) > 0 }

func (r *reply) calls() []events.Item { return r.itemsOf(events.FunctionCall) }

// answer is the text of the messages.
func (r *reply) answer() string { return joinText(r.itemsOf(events.Message)) }

// text is all that the model said: thoughts, messages and arguments.
func (r *reply) text() string { return joinText(r.items) }

func joinText(items []events.Item) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(item.Text())
	}
	return text.String()
}

// unanswered returns the result for a reply that was refused or failed, and false for any other reply.
func (r *reply) unanswered() (Result, bool) {
	switch {
	case r.refused:
		return untested("respool answers 400: %s", clip(r.problem, maxProblem)), true
	case r.status == events.Failed:
		return limited("the response fails: %s", clip(r.problem, maxProblem)), true
	}
	return Result{}, false
}

// notCompleted is unanswered for a check that has nothing to judge in an incomplete reply either.
func (r *reply) notCompleted() (Result, bool) {
	if r.status == events.Incomplete {
		return untested("the reply is incomplete after %d tokens, ending %s", r.usage.OutputTokens, quoteEnd(r.text())), true
	}
	return r.unanswered()
}

// difference describes the first way in which the statuses or items of two replies differ, or returns "".
// Ids are left out, since engines draw them at random.
func difference(got, want *reply) string {
	for i := range min(len(got.items), len(want.items)) {
		a, b := got.items[i], want.items[i]
		switch {
		case a.Type != b.Type || a.Name != b.Name:
			return fmt.Sprintf("item %d is %s, not %s", i, describe(a), describe(b))
		case a.Text() != b.Text():
			return fmt.Sprintf("the %s has %s", a.Type, textDifference(a.Text(), b.Text()))
		case a.Status != b.Status:
			return fmt.Sprintf("the %s is %s, not %s", a.Type, a.Status, b.Status)
		}
	}
	switch {
	case len(got.items) != len(want.items):
		return fmt.Sprintf("there are %d items, not %d", len(got.items), len(want.items))
	case got.status != want.status:
		return fmt.Sprintf("the response is %s, not %s", got.status, want.status)
	}
	return ""
}

// textDifference quotes both texts from a little before their first difference.
func textDifference(got, want string) string {
	from := max(commonPrefix(got, want)-maxQuoted/3, 0)
	return fmt.Sprintf("%s, not %s", quote(got[from:]), quote(want[from:]))
}

// usageDifference leaves out the cached tokens, which depend on what the engine was asked before.
func usageDifference(got, want *reply) string {
	a, b := got.usage, want.usage
	if a.InputTokens == b.InputTokens && a.OutputTokens == b.OutputTokens {
		return ""
	}
	return fmt.Sprintf("usage is %d in and %d out, not %d and %d", a.InputTokens, a.OutputTokens, b.InputTokens, b.OutputTokens)
}

func commonPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func describe(item events.Item) string {
	if item.Type.IsCall() {
		return fmt.Sprintf("a call of %s with %s", quote(item.Name), quote(item.Arguments))
	}
	return fmt.Sprintf("the %s %s", item.Type, quote(item.Text()))
}

// The most characters that a result repeats of a model's text, and of an error message.
const (
	maxQuoted  = 48
	maxProblem = 240
)

func quote(text string) string { return strconv.Quote(clip(text, maxQuoted)) }

func quoteEnd(text string) string {
	characters := []rune(text)
	return strconv.Quote(string(characters[max(len(characters)-maxQuoted, 0):]))
}

func clip(text string, limit int) string {
	characters := []rune(text)
	if len(characters) <= limit {
		return text
	}
	return string(characters[:limit]) + "…"
}
