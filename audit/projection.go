package audit

import (
	"encoding/json"

	"respool/events"
	"respool/store"
)

// project returns what a response's rows should contain, given its events. It leaves out the
// rule, which no event shows. It copies the JSON of items and of the response from the
// events, without encoding it again, so it is right for any version of the fold.
func project(log []events.Event) *store.Projection {
	p := &store.Projection{Live: true}
	for _, event := range log {
		switch {
		case event.Type == events.ItemAdded || event.Type == events.ItemDone:
			projectItem(p, event)
		case event.Type == events.ResponseCreated || event.Type == events.ResponseInProgress || event.Type.Terminal():
			projectResponse(p, event)
		}
	}
	return p
}

type itemHead struct {
	Type   events.ItemType `json:"type"`
	ID     string          `json:"id"`
	Status events.Status   `json:"status"`
}

func headOf(item []byte) (head itemHead) {
	_ = json.Unmarshal(item, &head) // a field that cannot be read stays empty, and shows up as a difference
	return head
}

func projectItem(p *store.Projection, event events.Event) {
	var e struct {
		Index int             `json:"output_index"`
		Item  json.RawMessage `json:"item"`
	}
	if json.Unmarshal(event.Data, &e) != nil || e.Index < 0 || e.Index > len(p.Items) {
		return // the grammar check reports it
	}
	if e.Index == len(p.Items) {
		p.Items = append(p.Items, store.ItemRow{})
	}
	head := headOf(e.Item)
	p.Items[e.Index] = store.ItemRow{Index: e.Index, Type: head.Type, Status: head.Status, Item: e.Item}
}

func projectResponse(p *store.Projection, event events.Event) {
	var e struct {
		Response json.RawMessage `json:"response"`
	}
	var r events.Response
	if json.Unmarshal(event.Data, &e) != nil || json.Unmarshal(e.Response, &r) != nil {
		return
	}
	p.Status = r.Status
	switch {
	case event.Type == events.ResponseCreated:
		p.Model, p.Background, p.Store, p.CreatedAt = r.Model, r.Background, r.Store, r.CreatedAt
		p.MetadataDigests = store.MetadataDigests(r.Metadata)
		if r.PreviousResponseID != nil {
			p.PreviousID = *r.PreviousResponseID
		}
	case event.Type.Terminal():
		p.Live, p.Ended = false, true
		p.EventCount = event.Sequence + 1
		p.Response = e.Response
	}
}
