package transcript

import (
	"strings"
	"unicode/utf8"

	"respool/events"
)

// These numbers decide where the fold cuts a response, so a change to one needs a new fold version.
const (
	// budgetSlack is how many tokens an honest engine may generate beyond the budget, as with speculative decoding.
	budgetSlack = 12
	// A delta that no count covers is taken for a sixth of a token for each character, up to
	// maxSixths. So a proxy may split text of up to six characters a token as it likes.
	sixthsPerToken = 6
	maxSixths      = 4
	// maxTokenBytes is more than a token has on average in any text. A longer delta is several tokens.
	maxTokenBytes = 128
)

// A Meter estimates how many tokens a model has generated. It takes the engine's own
// count where there is one, and guesses from the deltas since. The zero value is at the start.
type Meter struct {
	now reading
	// atOutput is the reading at the last delta that had output.
	atOutput reading
	// lastArguments is the text of the last delta, if that was a call's fragment.
	lastArguments string
}

type reading struct {
	// ids is how many token ids the engine has sent. Counted is that or the output tokens of its usage, whichever is more.
	ids, counted int
	// likely is a guess at the tokens since counted last rose, and leastSixths a low bound on them, in sixths of a token.
	likely, leastSixths int
}

// Add takes any delta.
func (m *Meter) Add(d *events.Delta) {
	if d.HasOutput() {
		m.now.guess(m.newText(d))
	}
	m.now.ids += len(d.TokenIDs)
	m.now.count(m.now.ids)
	if d.Kind == events.KindUsage {
		m.now.count(d.Usage.OutputTokens)
	}
	if d.HasOutput() {
		m.atOutput = m.now
	}
}

// newText returns a delta's text, without the earlier arguments that some engines repeat in each fragment of a call.
func (m *Meter) newText(d *events.Delta) string {
	if d.Kind != events.KindCall {
		m.lastArguments = ""
		return d.Text
	}
	text := d.Text
	if len(text) > len(m.lastArguments) {
		text = strings.TrimPrefix(text, m.lastArguments)
	}
	m.lastArguments = d.Text
	return text
}

func (r *reading) guess(text string) {
	whole := len(text) / maxTokenBytes
	r.likely += max(whole, 1)
	r.leastSixths += max(whole*sixthsPerToken, min(utf8.RuneCountInString(text), maxSixths))
}

func (r *reading) count(tokens int) {
	if tokens > r.counted {
		r.counted, r.likely, r.leastSixths = tokens, 0, 0
	}
}

// Tokens returns the best estimate.
func (m *Meter) Tokens() int { return m.now.counted + m.now.likely }

// Overran reports whether the output is further past a budget than an honest engine's can be. A nil budget is none.
func (m *Meter) Overran(budget *int) bool {
	return budget != nil && m.now.counted+m.now.leastSixths/sixthsPerToken-budgetSlack > *budget
}

// Rewind forgets the tokens that have had no text yet. A further attempt generates them again.
func (m *Meter) Rewind() { m.now = m.atOutput }
