// Package transcript records what a model has generated, estimates its tokens, and recognises
// it when it is generated again. Recording and recognising ignore how the engine cuts its output into deltas.
package transcript

import (
	"cmp"
	"slices"
	"strings"

	"respool/events"
)

// A Recorder joins deltas into segments. The zero value is empty.
type Recorder struct {
	segments []*segment
	size     int
	// ids has every token id so far. The first idsWithText of them have had their text sent.
	ids         []int
	idsWithText int
}

type segment struct {
	kind events.DeltaKind
	call events.CallHead
	text strings.Builder
}

// Add records a delta. It ignores one that is not the model's output.
func (r *Recorder) Add(d *events.Delta) {
	r.ids = append(r.ids, d.TokenIDs...)
	if !d.HasOutput() {
		return
	}
	r.idsWithText = len(r.ids)
	if len(r.segments) == 0 || !r.segments[len(r.segments)-1].isContinuedBy(d) {
		r.segments = append(r.segments, &segment{kind: d.Kind})
	}
	last := r.segments[len(r.segments)-1]
	before := last.size()
	last.add(d)
	r.size += last.size() - before
}

// Size returns how many bytes of text, arguments and calls' names have been recorded.
func (r *Recorder) Size() int { return r.size }

func (s *segment) size() int { return s.text.Len() + len(s.call.Name) }

// isContinuedBy reports whether a delta belongs to the segment. Engines tell calls apart by their index, or else by their id.
func (s *segment) isContinuedBy(d *events.Delta) bool {
	if d.Kind != s.kind || d.Call == nil {
		return d.Kind == s.kind
	}
	otherIndex := d.Call.Index != nil && s.call.Index != nil && *d.Call.Index != *s.call.Index
	otherID := d.Call.ID != "" && s.call.ID != "" && d.Call.ID != s.call.ID
	return !otherIndex && !otherID
}

func (s *segment) add(d *events.Delta) {
	s.text.WriteString(d.Text)
	s.addHead(d.Call)
}

func (s *segment) addHead(head *events.CallHead) {
	if head != nil {
		s.call = events.CallHead{
			Index: cmp.Or(s.call.Index, head.Index), ID: cmp.Or(s.call.ID, head.ID), Name: cmp.Or(s.call.Name, head.Name),
		}
	}
}

// Segments returns what has been recorded. It copies no text, so a response that is paused often stays cheap to fold.
func (r *Recorder) Segments() []events.Segment {
	segments := make([]events.Segment, len(r.segments))
	for i, s := range r.segments {
		segments[i] = events.Segment{Kind: s.kind, Text: s.text.String(), Call: s.call}
	}
	return segments
}

// TokenIDs returns the ids of the recorded text. It leaves out later ones, whose text the engine has not sent yet.
// The result shares the recorder's memory, and the caller must not change it.
func (r *Recorder) TokenIDs() []int { return slices.Clip(r.ids[:r.idsWithText]) }

// From returns a recorder that has these segments already.
func From(segments []events.Segment) *Recorder {
	r := &Recorder{}
	for _, s := range segments {
		recorded := &segment{kind: s.Kind, call: s.Call}
		recorded.text.WriteString(s.Text)
		r.segments = append(r.segments, recorded)
		r.size += recorded.size()
	}
	return r
}

// DropIDsWithoutText forgets the ids that TokenIDs leaves out. A further attempt generates those tokens again.
func (r *Recorder) DropIDsWithoutText() { r.ids = r.ids[:r.idsWithText] }
