// Package grammar checks a reply against itself, in any of the three dialects:
// that it ends once, that its parts add up, and that nothing in it claims to be
// more finished than it is. It needs no raw deltas, so it suits any server's
// output, and it ignores every field and event that it has no use for.
package grammar

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"respool/audit/internal/jsondiff"
	"respool/projector/fold"
)

// The codes of a Fault.
const (
	Unreadable     = "unreadable"
	Gap            = "gap"
	ChangedID      = "changed_id"
	MissingEnding  = "missing_ending"
	DoubledEnding  = "doubled_ending"
	AfterEnding    = "after_ending"
	WrongEnding    = "wrong_ending"
	DoubledUsage   = "doubled_usage"
	OpenItem       = "open_item"
	StrayEvent     = "stray_event"
	WrongSum       = "wrong_sum"
	WrongOutput    = "wrong_output"
	NoCall         = "no_call"
	ShortCall      = "short_call"
	CutItem        = "cut_item"
	MissingDone    = "missing_done"
	StopBesideCall = "stop_beside_call"
	MalformedCall  = "malformed_call"
	BudgetSpent    = "budget_spent"
)

// A Fault is one thing wrong with a reply.
type Fault struct {
	Code    string
	Warning bool
	Reply   string
	// At is the position that the caller gave with the value that showed the fault.
	At int
	// Item is the index of an output item, a tool call or a content block.
	Item   *int
	ItemID string
	// Stated is what the reply says, and Derived what the rest of it implies.
	Stated, Derived string
	Message         string
}

// A Checker takes one reply's values in order.
type Checker interface {
	// Continues reports whether the value belongs to this reply, and not to a next one.
	Continues(value []byte) bool
	Add(at int, value []byte)
	// Error notes an error in the stream, which is a valid way for it to end.
	Error()
	// Done notes a [DONE] line.
	Done(at int)
	// Ended reports whether the reply has had its ending.
	Ended() bool
	// End checks what only the end of the input can show, and returns every fault.
	End() []Fault
}

// A faultList collects the faults of one reply. It also has the state that the checkers of all dialects share.
type faultList struct {
	// id is the reply's, and at is the position of the value being checked.
	id string
	at int
	// errored and done say that the stream has had an error, and a [DONE].
	errored, done bool
	// usages counts the times that usage was reported.
	usages int
	faults []Fault
	noted  map[string]bool
}

func (l *faultList) Error() { l.errored = true }

func (l *faultList) Done(at int) {
	l.at = at
	if l.done {
		l.note(Fault{Code: DoubledEnding, Message: "The stream has a second [DONE]."})
	}
	l.done = true
}

// Faults returns the faults so far.
func (l *faultList) Faults() []Fault {
	for i := range l.faults {
		l.faults[i].Reply = l.id
	}
	return l.faults
}

// note keeps a fault once, since one mistake tends to show in every later event.
func (l *faultList) note(f Fault) {
	key := f.Code + f.Message
	if f.Item != nil {
		key = fmt.Sprint(f.Code, *f.Item, f.ItemID, f.Warning)
	}
	if l.noted[key] {
		return
	}
	if l.noted == nil {
		l.noted = map[string]bool{}
	}
	l.noted[key] = true
	f.At = l.at
	l.faults = append(l.faults, f)
}

// decode reads a value, leaving at zero any field of an unexpected type.
func (l *faultList) decode(at int, value []byte, into any) bool {
	l.at = at
	err := json.Unmarshal(value, into)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		l.note(Fault{Code: Unreadable, Stated: jsondiff.Head(string(value)), Message: "An event is not JSON."})
		return false
	}
	return true
}

// identify records the reply's id the first time, and checks it after that.
func (l *faultList) identify(id string) {
	if l.id == "" {
		l.id = id
	} else if id != "" && id != l.id {
		l.note(Fault{Code: ChangedID, Stated: id, Derived: l.id, Message: "The reply's id changes in mid-stream."})
	}
}

func (l *faultList) countUsage() {
	l.usages++
	if l.usages > 1 {
		l.note(Fault{Code: DoubledUsage, Message: "Usage is reported more than once, so a client that adds it up counts too much."})
	}
}

// checkFinishedCall checks the arguments of a call that a client would now run.
func (l *faultList) checkFinishedCall(index int, id, arguments string) {
	f := Fault{Item: &index, ItemID: id}
	switch {
	case fold.IsTruncatedJSON(arguments):
		f.Code, f.Stated, f.Derived = ShortCall, "completed", "incomplete"
		f.Message = "A call is reported as finished, but its arguments stop short: " + jsondiff.Tail(arguments)
	case strings.TrimSpace(arguments) != "" && !json.Valid([]byte(arguments)):
		f.Code, f.Warning = MalformedCall, true
		f.Message = "A call's arguments are not JSON: " + jsondiff.Head(arguments)
	case strings.TrimSpace(arguments) != "" && strings.TrimSpace(arguments)[0] != '{':
		f.Code, f.Warning = MalformedCall, true
		f.Message = "A call's arguments are not a JSON object: " + jsondiff.Head(arguments)
	default:
		return
	}
	l.note(f)
}

// A text is a string. Some servers send a call's arguments as an object, which stands for its own JSON.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{', '[':
		*t = text(data)
	case '"':
		return json.Unmarshal(data, (*string)(t))
	}
	return nil
}
