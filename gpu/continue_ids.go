package gpu

import (
	"context"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/transcript"
)

// continueFromIDs gives the engine the very tokens that it generated, so nothing
// is tokenised afresh and no template sees the output.
func (g generation) continueFromIDs(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) (string, bool) {
	completion, applies := g.planFromIDs(ctx, prompt)
	if !applies {
		return "", false
	}
	ids := prompt.Resume.Transcript.TokenIDs
	s := seam{way: events.ContinueIDs, emit: emit, matcher: transcript.NewMatcher(nil), prefilledTokens: len(ids)}
	return s.join(ctx, func(ctx context.Context) string { return g.send(ctx, readyMade(completion), s.pass) })
}

// planFromIDs returns the request for the rest of the output, or false if ids cannot serve.
func (g generation) planFromIDs(ctx context.Context, prompt *events.Prompt) (plan, bool) {
	earlier := prompt.Resume.Transcript
	ids := earlier.TokenIDs
	if !g.kind.tokenizer.streamsIDs || len(ids) == 0 || !hasBudgetLeft(prompt, len(ids)) || !needsNoChatRoute(prompt) {
		return plan{}, false
	}
	first := g.fit(ctx, withResume(prompt, nil))
	shown, err := g.show(ctx, first)
	if err != nil || !g.idsMatchText(ctx, earlier) {
		return plan{}, false
	}

	chat := g.newChatRequest(first)
	chat.ReturnTokenIDs = true
	// Unlike the chat route, this one has a default budget of a few tokens.
	room := g.model.Context - len(shown.ids)
	if budget := first.Request.MaxOutputTokens; budget != nil && (g.model.Context == 0 || *budget < room) {
		room = *budget
	}
	if room <= len(ids) {
		return plan{}, false
	}
	chat.MaxTokens = new(room - len(ids))
	request := struct {
		sampling
		Prompt              []int `json:"prompt"`
		SkipSpecialTokens   bool  `json:"skip_special_tokens"`
		SpacesBetweenTokens bool  `json:"spaces_between_special_tokens"`
	}{sampling: chat.sampling, Prompt: slices.Concat(shown.ids, ids), SkipSpecialTokens: earlier.Format == ""}
	return plan{path: "/v1/completions", body: withExtras(request, chat.extras)}, true
}

// needsNoChatRoute reports whether the rest of the output can come from the
// completions route, which has no parsers, images or chat logprobs, and starts a grammar from its root.
func needsNoChatRoute(prompt *events.Prompt) bool {
	request, earlier := &prompt.Request, prompt.Resume.Transcript
	hasImages := slices.ContainsFunc(prompt.Items, func(item events.Item) bool { return slices.ContainsFunc(item.Parts(), isImage) })
	if hasImages || request.Logprobs || request.Constrained() {
		return false
	}
	// A thought or a call that the engine parsed would go on as plain text.
	hasParsedCall := slices.ContainsFunc(earlier.Segments, func(s events.Segment) bool { return s.Kind == events.KindCall })
	if hasParsedCall || lastSegment(earlier).Kind != events.KindText {
		return false
	}
	return earlier.Format != "" || len(request.CallableTools()) == 0
}

// idsMatchText reports whether the ids end with the text that clients have. They do not if
// the engine was keeping some text back, or if an earlier attempt went on from text.
func (g generation) idsMatchText(ctx context.Context, earlier *events.Transcript) bool {
	text, err := g.detokenize(ctx, earlier.TokenIDs)
	return err == nil && strings.HasSuffix(text, lastSegment(earlier).Text)
}
