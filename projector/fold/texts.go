package fold

import (
	"strings"

	"respool/events"
)

// texts gathers answers, thoughts and refusals into items.
type texts struct {
	out     *output
	current *item
	// phase is the next message's, if its format has said.
	phase string

	// Whitespace alone opens no item. It waits for text of its own kind, and is
	// dropped if another item begins first.
	padding     strings.Builder
	paddingKind events.DeltaKind
	// paddingAfter is how many items there were when the padding began.
	paddingAfter int

	// logprobs wait for the answer text that their tokens are part of.
	logprobs []events.Logprob
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func (t *texts) isOpen(kind events.DeltaKind) bool {
	return t.current != nil && t.current.kind == kind && t.current.status == events.InProgress
}

// write adds text to the open item of its kind, or opens one.
func (t *texts) write(kind events.DeltaKind, text string) {
	if text == "" {
		return
	}
	if kind != events.KindText {
		t.logprobs = nil
	}
	if !t.isOpen(kind) {
		if t.paddingKind != kind || t.paddingAfter != len(t.out.items) {
			t.padding.Reset()
			t.paddingKind, t.paddingAfter = kind, len(t.out.items)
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
