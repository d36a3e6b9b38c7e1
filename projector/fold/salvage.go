package fold

import (
	"respool/events"
	"respool/internal/foldversion"
)

// SalvageReason is the text of the delta that abandons a salvaged response.
const SalvageReason = "The response could not go on from its stored log."

// Salvage is SalvageVersion for the first version of the fold.
func Salvage(id string, createdAt int64, request *events.Request, stored []events.Event, nextSequence int) *Fold {
	f, _ := SalvageVersion(foldversion.First, id, createdAt, request, stored, nextSequence) // every release has the first version
	return f
}

// SalvageVersion rebuilds a fold from the events already stored, for a response whose
// deltas no longer give those events. The only thing to do with it is to
// abandon it, which closes the stored items and fails the response. It skips
// what it cannot read, so that even a damaged log gets its terminal event.
func SalvageVersion(version int, id string, createdAt int64, request *events.Request, stored []events.Event, next int) (*Fold, error) {
	f, err := blank(version, id, createdAt, request)
	if err != nil {
		return nil, err
	}
	f.out.next = next
	for _, event := range stored {
		if p, err := event.Payload(); err == nil && p.OutputIndex != nil {
			f.out.restore(p, *p.OutputIndex)
		}
	}
	for _, it := range f.out.items {
		if it.status == events.InProgress && it.hosted == nil {
			f.out.open = append(f.out.open, it)
		}
	}
	return f, nil
}

var kindOfItem = map[events.ItemType]events.DeltaKind{
	events.Message: events.KindText, events.Reasoning: events.KindReasoning,
	events.FunctionCall: events.KindCall, events.CustomCall: events.KindCall, events.ToolSearchCall: events.KindCall,
}

// restore brings the items up to date with one stored event, and emits nothing.
func (o *output) restore(p *events.Payload, index int) {
	switch {
	case p.Item != nil && hostedShapes[p.Item.Type] != nil:
		o.restoreHosted(*p.Item, index)
	case p.Type == events.ItemAdded && p.Item != nil && index == len(o.items):
		o.items = append(o.items, &item{
			kind: kindOfItem[p.Item.Type], index: index, id: p.Item.ID,
			status: events.InProgress, callID: p.Item.CallID, name: p.Item.Name,
			phase: p.Item.Phase, route: events.Route{Namespace: p.Item.Namespace, Name: p.Item.Name},
		})
		o.items[index].route.Search = p.Item.Type == events.ToolSearchCall
		if p.Item.Type == events.CustomCall {
			o.items[index].input = &customInput{}
		}
	case index < 0 || index >= len(o.items):
	case p.Item != nil:
		o.items[index].status = p.Item.Status
		if o.items[index].route.Search { // it has no deltas
			o.items[index].text.WriteString(p.Item.Arguments)
		}
	case o.items[index].hosted != nil:
		o.items[index].hosted.view.Arguments += p.Delta
	case p.Part != nil && p.Part.Type == events.Refusal:
		o.items[index].kind = events.KindRefusal
	case o.items[index].input != nil:
		o.items[index].input.text.WriteString(p.Delta)
	case p.Delta != "":
		it := o.items[index]
		it.text.WriteString(p.Delta)
		it.logprobs = append(it.logprobs, p.Logprobs...)
	}
}

// restoreHosted takes the item of an added or a done event. Events do not show whether a call was begun, so any may have been.
func (o *output) restoreHosted(view events.Item, index int) {
	it := &item{index: index, id: view.ID, hosted: &hosted{view: view, mayHaveRun: true}}
	switch {
	case index == len(o.items):
		o.items = append(o.items, it)
	case index >= 0 && index < len(o.items):
		o.items[index] = it
	}
}
