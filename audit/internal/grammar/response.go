package grammar

import (
	"cmp"
	"fmt"
	"strings"

	"respool/events"
)

// A response is the Responses resource, as far as its ending goes.
type response struct {
	ID                string                    `json:"id"`
	Status            events.Status             `json:"status"`
	IncompleteDetails *events.IncompleteDetails `json:"incomplete_details"`
	MaxOutputTokens   int                       `json:"max_output_tokens"`
	Output            []item                    `json:"output"`
	Usage             struct {
		OutputTokens int `json:"output_tokens"`
	} `json:"usage"`
}

type item struct {
	Type      events.ItemType `json:"type"`
	ID        string          `json:"id"`
	CallID    string          `json:"call_id"`
	Status    events.Status   `json:"status"`
	Name      string          `json:"name"`
	Arguments text            `json:"arguments"`
	Input     text            `json:"input"`
	Content   []part          `json:"content"`
	Summary   []part          `json:"summary"`
}

type part struct {
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
}

func join(parts []part) string {
	var all strings.Builder
	for _, p := range parts {
		all.WriteString(p.Text + p.Refusal)
	}
	return all.String()
}

func (it *item) key() string { return cmp.Or(it.ID, it.CallID) }

func (it *item) text() string {
	return string(it.Arguments+it.Input) + join(it.Content) + join(it.Summary)
}

// Response checks a response that was not streamed. One that is queued or in
// progress needs no ending.
func Response(at int, value []byte) []Fault {
	var (
		l faultList
		r response
	)
	if l.decode(at, value, &r) {
		l.id = r.ID
		if r.Status == "" {
			l.note(Fault{Code: MissingEnding, Message: "The response has no status."})
		}
		l.checkItems(&r)
		l.checkLastItem(&r)
	}
	return l.Faults()
}

func (l *faultList) checkItems(r *response) {
	for i, it := range r.Output {
		// In a completed response, every client treats an item with no status as completed.
		if it.Type == events.FunctionCall && cmp.Or(it.Status, r.Status) == events.Completed {
			l.checkFinishedCall(i, it.key(), string(it.Arguments))
		}
		switch {
		case it.Status == events.InProgress && r.Status.Ended():
			l.note(openItem(i, it.key(), r.Status))
		case it.Status == events.Incomplete && r.Status == events.Completed:
			l.note(Fault{
				Code: WrongEnding, Item: &i, ItemID: it.key(), Stated: string(r.Status), Derived: string(events.Incomplete),
				Message: "The response is completed, but one of its items is incomplete.",
			})
		}
	}
}

func openItem(index int, id string, ending events.Status) Fault {
	return Fault{
		Code: OpenItem, Item: &index, ItemID: id, Stated: string(events.InProgress),
		// After a failure or a cancel, no client takes the item for finished.
		Warning: ending == events.Failed || ending == events.Cancelled,
		Message: "The response ends while an item is still open.",
	}
}

// checkLastItem compares the last item's status with the evidence of a cut.
func (l *faultList) checkLastItem(r *response) {
	reason := ""
	if r.IncompleteDetails != nil {
		reason = r.IncompleteDetails.Reason
	}
	if r.Status == events.Completed && reason != "" {
		l.note(Fault{
			Code: WrongEnding, Stated: string(r.Status), Derived: string(events.Incomplete),
			Message: fmt.Sprintf("The response is completed, but gives %q as the reason why it is incomplete.", reason),
		})
	}
	index := len(r.Output) - 1
	if index < 0 || r.Status == "" || !r.Status.Ended() {
		return
	}
	last := &r.Output[index]
	if r.Status == events.Completed && reason == "" {
		if r.MaxOutputTokens > 0 && r.Usage.OutputTokens >= r.MaxOutputTokens {
			l.note(Fault{
				Code: BudgetSpent, Warning: true, Item: &index, ItemID: last.key(),
				Message: fmt.Sprintf("The response is completed, but used all of its %d tokens, so it may have been cut.", r.MaxOutputTokens),
			})
		}
		return
	}
	f := Fault{
		Code: CutItem, Item: &index, ItemID: last.key(), Stated: string(events.Completed), Derived: string(events.Incomplete),
		Message: fmt.Sprintf("The last item is completed, but the response was cut (%s).", cmp.Or(reason, string(r.Status))),
	}
	switch {
	case last.Status != events.Completed:
	// A call's arguments show for themselves whether they are whole.
	case last.Type == events.FunctionCall && strings.TrimSpace(string(last.Arguments)) != "":
	case last.Type != events.Message && last.Type != events.Reasoning && last.Type != events.FunctionCall:
	// respool completes an item at the model's own closing marker, which a reply
	// does not show. Only the raw deltas can tell that from a mistake.
	case events.IsResponseID(r.ID) && last.ID == events.OutputItemID(r.ID, last.Type, index):
		f.Warning, f.Derived = true, ""
		f.Message += " respool does that when the model had closed the item; `respool audit ID` proves it."
		l.note(f)
	default:
		l.note(f)
	}
}
