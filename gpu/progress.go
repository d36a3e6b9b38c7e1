package gpu

import (
	"io"
	"slices"
	"time"

	"respool/events"
	"respool/internal/chatstream"
)

const (
	// A token may have no text yet, as when the engine's parser keeps a call back until it is whole.
	// Such tokens are progress for up to this many timeouts in a row, and up to this many of them.
	maxTextlessTimeouts = 3
	maxTextlessDeltas   = 1 << 16
	// maxFinishes is how many different finish reasons of one reply are kept, and maxProblems how many of its errors.
	maxFinishes = 8
	maxProblems = 4
)

// readReply emits the deltas of a reply's body, and returns how it closed.
func readReply(body *stallReader, pace func() time.Duration, emit func(events.Delta)) string {
	filter := progressFilter{body: body, paced: &pacedReader{body: body, interval: pace}, emit: emit}
	closed := chatstream.Read(filter.paced, filter.pass)
	filter.flushUsage()
	switch {
	case closed == events.CloseDone:
		body.shorten(drainTimeout)
		_, _ = io.CopyN(io.Discard, body, 1024)
	case body.stalled:
		return events.CloseStalled
	}
	return closed
}

// A progressFilter tells a stallReader which of a reply's deltas are progress. Of the others it
// passes on a bounded number, so that an engine which sends them for ever fills neither the log nor memory.
type progressFilter struct {
	body  *stallReader
	paced *pacedReader
	emit  func(events.Delta)

	// textless counts the deltas of output since the last one with text. The first of them came at textlessSince.
	textless      int
	textlessSince time.Time
	// emptyFragment is the last delta of output, if that was a call's fragment with no arguments.
	emptyFragment *events.CallHead

	// sentUsage says that a usage has been passed on since the last progress. A later one waits in unsentUsage.
	sentUsage   bool
	unsentUsage *events.Usage

	finishes []finish
	problems int
}

type finish struct{ reason, stop string }

func (f *progressFilter) pass(d events.Delta) {
	f.paced.noteDelta()
	switch {
	case d.Kind.IsModelOutput() && d.Text != "":
		f.textless, f.emptyFragment = 0, nil
		f.passProgress(d)
	case d.Kind.IsModelOutput():
		f.passTextless(d)
	case d.Kind == events.KindUsage && f.sentUsage:
		f.unsentUsage = d.Usage
	case d.Kind == events.KindUsage:
		f.sentUsage, f.unsentUsage = true, nil
		f.passOther(d)
	case d.Kind == events.KindFinish:
		this := finish{d.Text, d.Stop}
		if len(f.finishes) < maxFinishes && !slices.Contains(f.finishes, this) {
			f.finishes = append(f.finishes, this)
			f.passEnding(d)
		}
	case f.problems < maxProblems:
		f.problems++
		f.passEnding(d)
	}
}

func (f *progressFilter) passProgress(d events.Delta) {
	f.body.noteProgress()
	f.sentUsage = false
	f.emit(d)
}

// passTextless takes token ids or logprobs with no text, or a call's fragment with no arguments.
func (f *progressFilter) passTextless(d events.Delta) {
	hasTokens := len(d.TokenIDs) > 0 || len(d.Logprobs) > 0
	if !hasTokens && sameHead(d.Call, f.emptyFragment) {
		return
	}
	f.emptyFragment = d.Call
	if f.textless == 0 {
		f.textlessSince = time.Now()
	}
	f.textless++
	namesCall := d.Call != nil && (d.Call.Name != "" || d.Call.ID != "")
	switch {
	case f.textless > maxTextlessDeltas || time.Since(f.textlessSince) > maxTextlessTimeouts*f.body.timeout:
		f.body.giveUp()
	case hasTokens || namesCall:
		started := time.Now()
		f.passProgress(d)
		f.textlessSince = f.textlessSince.Add(time.Since(started))
	default:
		f.passOther(d)
	}
}

func sameHead(a, b *events.CallHead) bool {
	if a == nil || b == nil {
		return false
	}
	sameIndex := a.Index == b.Index || a.Index != nil && b.Index != nil && *a.Index == *b.Index
	return sameIndex && a.ID == b.ID && a.Name == b.Name
}

// passEnding takes a finish reason or an error. Only usage and [DONE] can follow the first of those.
func (f *progressFilter) passEnding(d events.Delta) {
	if len(f.finishes)+f.problems == 1 {
		f.body.shorten(usageTimeout)
		f.paced.stopPacing()
		f.sentUsage = false
	}
	f.passOther(d)
}

// passOther emits a delta that is no progress. Any wait for the projector is not the engine's time.
func (f *progressFilter) passOther(d events.Delta) {
	started := time.Now()
	f.emit(d)
	waited := time.Since(started)
	f.body.extend(waited)
	f.textlessSince = f.textlessSince.Add(waited)
}

// flushUsage emits the engine's last report, if that is still waiting.
func (f *progressFilter) flushUsage() {
	if f.unsentUsage != nil {
		f.emit(events.Delta{Kind: events.KindUsage, Usage: f.unsentUsage})
	}
}
