package fold

import (
	"strings"
	"unicode"

	"respool/events"
)

// texts gathers answers, thoughts and refusals into items.
type texts struct {
	out     *output
	current *item
	// phase is the next message's, if its format has said.
	phase string
	// stop is nil unless the fold applies stop sequences.
	stop *stopMatcher

	// Whitespace alone opens no item. It waits for text of its own kind, and is
	// dropped if another item begins first.
	padding     strings.Builder
	paddingKind events.DeltaKind
	// paddingAfter is how many items had begun when the padding began.
	paddingAfter int

	// logprobs wait for the answer text that their tokens are part of.
	logprobs []events.Logprob
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func (t *texts) isOpen(kind events.DeltaKind) bool {
	return t.current != nil && t.current.kind == kind && t.current.status == events.InProgress
}

// stopSequence returns the stop sequence that ended the answer, if one has.
func (t *texts) stopSequence() string {
	if t.stop == nil {
		return ""
	}
	return t.stop.found
}

// flush adds the buffered answer text, because other output or the end comes next.
func (t *texts) flush() {
	if t.stop != nil {
		t.add(events.KindText, t.stop.flush())
	}
}

// write takes text of one kind. Only an answer's is searched for stop sequences.
func (t *texts) write(kind events.DeltaKind, text string) {
	switch {
	case t.stop == nil:
		t.add(kind, text)
	case kind == events.KindText:
		t.writeUpToStop(text)
	default:
		if !isBlank(text) {
			t.flush()
		}
		t.add(kind, text)
	}
}

func (t *texts) writeUpToStop(text string) {
	// The whitespace after a thought or a call is the chat template's. A stop sequence such as "\n" must not match it.
	followsOtherItem := t.out.begun > 0 && !t.isOpen(events.KindText) && t.stop.buffered == ""
	if followsOtherItem {
		answer := strings.TrimLeftFunc(text, unicode.IsSpace)
		t.add(events.KindText, text[:len(text)-len(answer)])
		text = answer
	}
	t.add(events.KindText, t.stop.feed(text))
}

// add adds text to the open item of its kind, or opens one.
func (t *texts) add(kind events.DeltaKind, text string) {
	if text == "" {
		return
	}
	if kind != events.KindText {
		t.logprobs = nil
	}
	if !t.isOpen(kind) {
		if t.paddingKind != kind || t.paddingAfter != t.out.begun {
			t.padding.Reset()
			t.paddingKind, t.paddingAfter = kind, t.out.begun
		}
		t.padding.WriteString(text)
		if isBlank(text) {
			return
		}
		text = t.padding.String()
		t.current = &item{kind: kind}
		if kind == events.KindText {
			t.current.phase = t.phase
		}
		t.phase = ""
		t.out.begin(t.current)
	}
	t.out.add(t.current, text, t.logprobs)
	t.logprobs = nil
}

// finish completes the open item of this kind, whose closing marker has come.
func (t *texts) finish(kind events.DeltaKind) {
	t.flush()
	if t.isOpen(kind) {
		t.out.close(t.current, events.Completed)
	}
	t.padding.Reset()
	t.logprobs, t.phase = nil, ""
}

// bufferLogprobs keeps as much of a delta's logprobs as the request asked for.
func (t *texts) bufferLogprobs(logprobs []events.Logprob, request *events.Request) {
	if !request.Logprobs {
		return
	}
	for _, logprob := range logprobs {
		logprob.Top = logprob.Top[:min(len(logprob.Top), request.TopLogprobs)]
		t.logprobs = append(t.logprobs, logprob)
	}
}
