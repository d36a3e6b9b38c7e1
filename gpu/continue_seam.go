package gpu

import (
	"context"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/transcript"
)

// A seam joins an engine's new stream to the output of earlier attempts. It emits
// nothing until it knows that the two fit, so that another way can be tried if they do not.
type seam struct {
	way  string
	emit func(events.Delta)
	// format is the raw format that the stream must be in, or empty if the engine must parse it.
	format string
	// matcher has the output that the stream is to repeat first, and repeatedIDs is how many token ids that has.
	matcher     *transcript.Matcher
	repeatedIDs int
	// check, unless it is nil, judges the first new output.
	check  *restartCheck
	policy stopPolicy
	// prefilledTokens is how much of the earlier output the engine counts as prompt.
	prefilledTokens int

	state seamState
	// waiting is the new output that check has yet to judge, and ids are token ids that have no delta to go with yet.
	waiting []events.Delta
	ids     []int
	abort   context.CancelFunc
}

type seamState int

const (
	comparing seamState = iota
	joined
	diverged
	// errored: the engine reported an error first, which ends the attempt.
	errored
)

// join runs a request that emits to s.pass, and breaks it off if it diverges.
// A stream that breaks or fails before the seam is judged counts as the attempt's outcome.
func (s *seam) join(ctx context.Context, request func(context.Context) string) (closed string, worked bool) {
	ctx, s.abort = context.WithCancel(ctx)
	defer s.abort()
	closed = request(ctx)
	if closed == events.CloseDone && s.state == comparing {
		s.judgeAtEnd()
	}
	return closed, s.state != diverged
}

func (s *seam) pass(d events.Delta) {
	switch {
	case s.state == diverged || s.state == errored:
	case d.Kind == events.KindRaw:
		// The fold's parser goes on from the earlier attempts, so it needs no start.
		if d.Raw.Format != s.format {
			s.diverge()
		}
	case d.Kind.IsModelOutput():
		s.passOutput(d)
	case s.state == joined:
		s.emit(s.withWholeUsage(d))
	case d.Kind == events.KindRefused:
		s.diverge() // the engine took the first request, so it is this way that it refuses
	case d.Kind == events.KindError:
		s.state = errored
		s.emit(d)
	case d.Kind == events.KindFinish:
		s.judgeAtEnd()
		s.pass(d)
	}
}

func (s *seam) passOutput(d events.Delta) {
	repeated := min(s.repeatedIDs, len(d.TokenIDs))
	s.repeatedIDs -= repeated
	s.ids = append(s.ids, d.TokenIDs[repeated:]...)

	fresh, same := s.matcher.Match(d)
	if !same {
		s.diverge()
		return
	}
	if fresh == nil {
		return
	}
	fresh.TokenIDs, s.ids = s.ids, nil
	if s.state == joined {
		s.emit(*fresh)
		return
	}
	s.waiting = append(s.waiting, *fresh)
	switch s.check.judge(s.waiting) {
	case wentOn:
		s.accept()
	case beganAgain:
		s.diverge()
	case tooEarly:
	}
}

// judgeAtEnd decides for a stream that has no more output.
func (s *seam) judgeAtEnd() {
	stoppedTooSoon := s.policy == mustSayMore && !slices.ContainsFunc(s.waiting, saysSomething)
	if s.matcher.CaughtUp() && !stoppedTooSoon {
		s.accept()
	} else {
		s.diverge()
	}
}

// saysSomething is false for whitespace, and for a delta that only carries the id of the end-of-turn token.
func saysSomething(d events.Delta) bool { return d.Call != nil || strings.TrimSpace(d.Text) != "" }

func (s *seam) accept() {
	s.state = joined
	s.emit(events.Delta{Kind: events.KindContinue, Text: s.way})
	for _, d := range s.waiting {
		s.emit(d)
	}
	s.waiting = nil
}

func (s *seam) diverge() {
	s.state = diverged
	s.abort()
}

// withWholeUsage moves the prefilled tokens from the input to the output, where an unbroken run would have them.
func (s *seam) withWholeUsage(d events.Delta) events.Delta {
	if d.Usage == nil {
		return d
	}
	usage := *d.Usage
	usage.InputTokens = max(usage.InputTokens-s.prefilledTokens, 0)
	usage.InputDetails.CachedTokens = min(usage.InputDetails.CachedTokens, usage.InputTokens)
	usage.OutputTokens += s.prefilledTokens
	usage.TotalTokens = usage.InputTokens + usage.OutputTokens
	d.Usage = &usage
	return d
}

// A restartCheck catches an engine that was given text to continue and began a new answer
// instead. Some templates drop the text, and some parsers start in a thought whatever it says.
type restartCheck struct {
	earlier []events.Segment
	// allowsRepeat leaves only the check for a new thought.
	allowsRepeat bool
}

type judgement int

const (
	tooEarly judgement = iota
	wentOn
	beganAgain
)

// repeatedStart is how many bytes of a segment's start must come again to count as a new beginning.
const repeatedStart = 32

// maxUnjudged is how many deltas may leave the check undecided, as whitespace does. The engine is then taken to have gone on.
const maxUnjudged = 256

// judge looks at the first new output. A nil check accepts any.
func (c *restartCheck) judge(output []events.Delta) judgement {
	if c == nil || len(output) > maxUnjudged {
		return wentOn
	}
	var recorder transcript.Recorder
	for i := range output {
		recorder.Add(&output[i])
	}
	segments := recorder.Segments()
	if len(segments) == 0 {
		return tooEarly
	}
	first, inThought := segments[0], c.earlier[len(c.earlier)-1].Kind == events.KindReasoning
	if first.Kind == events.KindReasoning && !inThought {
		return beganAgain
	}
	if c.allowsRepeat {
		return wentOn
	}
	text, verdict := strings.TrimSpace(first.Text), wentOn
	for _, segment := range c.earlier {
		start := strings.TrimSpace(segment.Text)
		start = start[:min(len(start), repeatedStart)]
		switch {
		case start == "":
		case strings.HasPrefix(text, start):
			return beganAgain
		case strings.HasPrefix(start, text) && len(segments) == 1:
			verdict = tooEarly
		}
	}
	return verdict
}
