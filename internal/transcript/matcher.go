package transcript

import (
	"strings"

	"respool/events"
)

// A Matcher compares a new stream with recorded segments. It drops the deltas
// that repeat them, and passes on what follows.
type Matcher struct {
	// expected starts with the segment that is being compared, and rest is what the stream has yet to repeat of its text.
	expected []events.Segment
	rest     string
	// current is the new stream's segment, without its text. It is nil until the first output.
	current *segment
	// callIDs maps the new stream's id of a repeated call to the recorded one, since engines draw ids at random.
	callIDs map[string]string
}

// NewMatcher returns a matcher that expects these segments first.
func NewMatcher(expected []events.Segment) *Matcher {
	m := &Matcher{expected: expected, callIDs: map[string]string{}}
	if len(expected) > 0 {
		m.rest = expected[0].Text
	}
	return m
}

// CaughtUp reports whether the stream has repeated all of the segments.
func (m *Matcher) CaughtUp() bool {
	return len(m.expected) == 0 || len(m.expected) == 1 && m.current != nil && m.rest == "" && m.sawName()
}

func (m *Matcher) sawName() bool { return m.expected[0].Call.Name == "" || m.current.call.Name != "" }

// Match takes the stream's next delta of output, and returns the part of it that
// is new, or nil if there is none. It reports false if the stream differs.
func (m *Matcher) Match(d events.Delta) (fresh *events.Delta, same bool) {
	if m.CaughtUp() {
		return m.withRecordedID(d), true
	}
	if !d.HasOutput() {
		return nil, true
	}
	if m.current != nil && !m.current.isContinuedBy(&d) {
		// The stream has begun another segment, so it must have finished this one.
		if m.rest != "" || !m.sawName() {
			return nil, false
		}
		m.expected, m.current = m.expected[1:], nil
		m.rest = m.expected[0].Text
	}
	if m.current == nil {
		m.current = &segment{kind: d.Kind}
	}
	m.current.addHead(d.Call)

	want, got := m.expected[0], m.current
	otherName := want.Call.Name != "" && got.call.Name != "" && want.Call.Name != got.call.Name
	if want.Kind != got.kind || otherName {
		return nil, false
	}
	if got.call.ID != "" && want.Call.ID != "" {
		m.callIDs[got.call.ID] = want.Call.ID
	}
	return m.matchText(d)
}

func (m *Matcher) matchText(d events.Delta) (fresh *events.Delta, same bool) {
	rest, withinRecorded := strings.CutPrefix(m.rest, d.Text)
	beyond, passesRecorded := strings.CutPrefix(d.Text, m.rest)
	isLast := len(m.expected) == 1
	recordedName := m.expected[0].Call.Name
	bringsNewName := isLast && d.Call != nil && d.Call.Name != "" && recordedName == ""
	switch {
	case withinRecorded && !bringsNewName:
		m.rest = rest
		return nil, true
	case withinRecorded:
		m.rest, d.Text = rest, ""
	case passesRecorded && isLast:
		m.rest, d.Text = "", beyond
	default:
		return nil, false
	}
	fresh = m.withRecordedID(d)
	if fresh.Call != nil && recordedName != "" {
		fresh.Call.Name = "" // sent again, it could be taken for the start of another call
	}
	return fresh, true
}

func (m *Matcher) withRecordedID(d events.Delta) *events.Delta {
	if d.Call == nil {
		return &d
	}
	d.Call = new(*d.Call)
	if recorded, repeated := m.callIDs[d.Call.ID]; repeated {
		d.Call.ID = recorded
	}
	return &d
}
