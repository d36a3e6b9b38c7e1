package fold

import "respool/events"

// A stopMatcher finds the first stop sequence in text that comes in pieces. The first is
// the one that ends first, so the result does not depend on where the pieces are cut.
type stopMatcher struct {
	sequences []stopSequence
	// buffered is the end of the text so far, which may be the start of a sequence.
	buffered string
	found    string
}

// A stopSequence is matched by the method of Knuth, Morris and Pratt, which reads each byte once.
type stopSequence struct {
	text string
	// matched is how many of its bytes the text so far ends with.
	matched int
	// fallback[n] is how many bytes are still matched when the byte after the first n is a mismatch.
	fallback []int
}

// newStopMatcher returns nil if there is nothing to look for.
func newStopMatcher(texts []string) *stopMatcher {
	var sequences []stopSequence
	for _, text := range texts {
		if text == "" {
			continue
		}
		s := stopSequence{text: text, fallback: make([]int, len(text)+1)}
		for n := 1; n < len(text); n++ {
			s.fallback[n+1] = s.after(s.fallback[n], text[n])
		}
		sequences = append(sequences, s)
	}
	if sequences == nil {
		return nil
	}
	return &stopMatcher{sequences: sequences}
}

// after returns how many bytes are matched once one more has been read.
func (s *stopSequence) after(matched int, next byte) int {
	for matched > 0 && s.text[matched] != next {
		matched = s.fallback[matched]
	}
	if s.text[matched] == next {
		return matched + 1
	}
	return 0
}

// feed takes more text, and returns what is now known to come before any stop sequence.
func (m *stopMatcher) feed(text string) string {
	all := m.buffered + text
	longest := len(m.buffered)
	for at := len(m.buffered); at < len(all); at++ {
		longest = 0
		for i := range m.sequences {
			s := &m.sequences[i]
			s.matched = s.after(s.matched, all[at])
			longest = max(longest, s.matched)
			if s.matched == len(s.text) && len(s.text) > len(m.found) {
				m.found = s.text
			}
		}
		if m.found != "" {
			m.buffered = ""
			return all[:at+1-len(m.found)]
		}
	}
	m.buffered = all[len(all)-longest:]
	return all[:len(all)-longest]
}

// flush returns the buffered text, which has turned out to start no stop sequence.
func (m *stopMatcher) flush() string {
	for i := range m.sequences {
		m.sequences[i].matched = 0
	}
	text := m.buffered
	m.buffered = ""
	return text
}

// Stopped reports whether a stop sequence has ended the answer. Any further delta may then end the response.
func (f *Fold) Stopped() bool { return f.text.stopSequence() != "" }

// applyAfterStop ignores what the engine goes on to generate. It waits a little for
// the engine's usage, because nothing else says how many tokens the input had.
func (f *Fold) applyAfterStop(d *events.Delta) {
	switch {
	case d.HasOutput():
		f.run.deltasAfterStop++
		if f.run.deltasAfterStop >= f.rules.MaxDeltasAfterStop {
			f.endAttempt()
		}
	case d.Kind == events.KindUsage && d.Text == events.PromptOnly:
		f.noteUsage(d)
	case d.Kind == events.KindUsage:
		f.run.usage = withoutOutputTokens(*d.Usage, f.run.deltasAfterStop)
		f.endAttempt()
	case d.Kind == events.KindClose || d.Kind == events.KindLost:
		f.endAttempt()
	}
}
