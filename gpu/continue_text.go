package gpu

import (
	"context"
	"strings"
	"unicode"

	"respool/events"
	"respool/internal/transcript"
)

// A stopPolicy says whether a continuation with no output counts as one.
type stopPolicy int

const (
	mayStopAtOnce stopPolicy = iota
	mustSayMore
)

// continueFromText returns the way that gives the engine the output as the start of its message.
//
// Whitespace at its end is first left out, and the engine must generate it again. Many templates
// would trim it, and a tokeniser would join it into other tokens than the model chose.
func (g generation) continueFromText(policy stopPolicy) way {
	return func(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) (string, bool) {
		whole := prompt.Resume
		if whole.Reasoning+whole.Text == "" {
			return "", false
		}
		trimmed, space := withoutTrailingSpace(whole)
		if space.Text != "" {
			closed, worked := g.prefill(ctx, withResume(prompt, trimmed), []events.Segment{space}, policy, emit)
			if worked {
				return closed, true
			}
		}
		return g.prefill(ctx, prompt, nil, policy, emit)
	}
}

func withoutTrailingSpace(resume *events.Resume) (*events.Resume, events.Segment) {
	trimmed := *resume
	last, kind := &trimmed.Text, events.KindText
	if trimmed.Text == "" {
		last, kind = &trimmed.Reasoning, events.KindReasoning
	}
	kept := strings.TrimRightFunc(*last, unicode.IsSpace)
	space := events.Segment{Kind: kind, Text: (*last)[len(kept):]}
	*last = kept
	return &trimmed, space
}

// prefill continues the text of prompt.Resume, and expects the engine to repeat the given output first.
func (g generation) prefill(
	ctx context.Context, prompt *events.Prompt, repeated []events.Segment, policy stopPolicy, emit func(events.Delta),
) (string, bool) {
	resume := *prompt.Resume
	inspected := g.inspectPrefill(ctx, prompt)
	if !inspected.survives || !hasBudgetLeft(prompt, inspected.tokens) {
		return "", false
	}
	resume.Tokens = inspected.tokens
	earlier := resume.Transcript
	// A paused text that the model was seen to get cannot have been dropped, so a repeat of its start is the model's own.
	check := &restartCheck{earlier: earlier.Segments, allowsRepeat: earlier.Paused && inspected.wasSeen}
	s := seam{
		way: events.ContinueText, emit: emit, format: earlier.Format, matcher: transcript.NewMatcher(repeated),
		check: check, policy: policy, prefilledTokens: inspected.tokens,
	}
	return s.join(ctx, func(ctx context.Context) string { return g.generate(ctx, withResume(prompt, &resume), s.pass) })
}

// An inspection is what becomes of a text to continue.
type inspection struct {
	// tokens is how many the text adds to the prompt, and survives says that the prompt then really ends with it.
	tokens   int
	survives bool
	// wasSeen says that the engine showed that prompt, which has promptTokens in all. Otherwise the rest is assumed.
	wasSeen      bool
	promptTokens int
}

// inspectPrefill asks the engine what the model would be shown.
func (g generation) inspectPrefill(ctx context.Context, prompt *events.Prompt) inspection {
	resume := prompt.Resume
	text := resume.Text
	if text == "" {
		text = resume.Reasoning
	}
	without, errWithout := g.showFirst(ctx, prompt)
	with, errWith := g.show(ctx, prompt)
	if errWithout != nil || errWith != nil {
		// Unseen, trailing whitespace is safe only with an engine that adds the text after its template has run.
		endsInSpace := strings.TrimRightFunc(text, unicode.IsSpace) != text
		return inspection{tokens: resume.Tokens, survives: !endsInSpace || g.kind.history.prefillsAfterTemplate}
	}
	// A template may trim the text's start too, which does no harm.
	endsWithText := strings.HasSuffix(with.text, strings.TrimLeftFunc(text, unicode.IsSpace))
	hasThought := strings.Contains(with.text, strings.TrimSpace(resume.Reasoning))
	return inspection{
		tokens: max(len(with.ids)-len(without.ids), 0), survives: endsWithText && hasThought, wasSeen: true, promptTokens: len(with.ids),
	}
}
