package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"respool/audit/internal/jsondiff"
	"respool/store"
)

// compareRow checks the response's own row against the truth.
func (x *examination) compareRow() {
	stored, truth := &x.record.Projection, x.truth
	differs := func(field, stored, derived string, delta *Delta) {
		x.found.add(Finding{
			Code: codeWrongRow, Field: field, Stored: cmp.Or(stored, jsondiff.Absent), Derived: cmp.Or(derived, jsondiff.Absent), Delta: delta,
			Message: "The response's row is not what its log gives.",
		})
	}
	ending, creation := x.witness().statusDelta(), x.witness().delta(0)
	for _, column := range []struct {
		name            string
		stored, derived any
		delta           *Delta
	}{
		{"responses.status", stored.Status, truth.Status, ending},
		{"responses.rule", stored.Rule, truth.Rule, ending},
		{"responses.event_count", stored.EventCount, truth.EventCount, ending},
		{"responses.ended_at IS NOT NULL", stored.Ended, truth.Ended, ending},
		{"has a row in live", stored.Live, truth.Live, ending},
		{"responses.model", stored.Model, truth.Model, creation},
		{"responses.background", stored.Background, truth.Background, creation},
		{"responses.store", stored.Store, truth.Store, creation},
		{"responses.previous_id", stored.PreviousID, truth.PreviousID, creation},
		{"responses.created_at", stored.CreatedAt, truth.CreatedAt, creation},
	} {
		if column.stored != column.derived {
			differs(column.name, fmt.Sprint(column.stored), fmt.Sprint(column.derived), column.delta)
		}
	}
	if !slices.EqualFunc(stored.MetadataDigests, truth.MetadataDigests, bytes.Equal) {
		a, b := jsondiff.Excerpts(fmt.Sprintf("%x", stored.MetadataDigests), fmt.Sprintf("%x", truth.MetadataDigests))
		differs("responses.metadata_digests", a, b, creation)
	}
	if damage := x.record.ResponseDamage; damage != nil {
		differs("responses.response", fmt.Sprintf("(undecodable: %v)", damage), jsondiff.Head(string(truth.Response)), ending)
	} else if !bytes.Equal(stored.Response, truth.Response) {
		path, a, b := jsondiff.First(stored.Response, truth.Response)
		differs(strings.TrimSuffix("responses.response."+path, "."), a, b, ending)
	}
}

// compareItems checks response_items against the truth.
func (x *examination) compareItems() {
	differs := func(row store.ItemRow, field, stored, derived, message string) {
		x.found.add(Finding{
			Code: codeWrongItem, Item: &row.Index, ItemID: headOf(row.Item).ID, Field: field,
			Stored: stored, Derived: derived, Delta: x.witness().itemDelta(row.Index), Message: message,
		})
	}
	outline := func(row store.ItemRow) string { return fmt.Sprint(row.Status, " ", row.Type) }
	const wrong = "An item's row is not what the log gives."
	present := make([]bool, len(x.truth.Items))
	for _, stored := range x.record.Items {
		if stored.Index < 0 || stored.Index >= len(present) {
			differs(stored, "response_items", outline(stored), jsondiff.Absent, "response_items has an item that the log does not.")
			continue
		}
		present[stored.Index] = true
		truth := x.truth.Items[stored.Index]
		if stored.Status != truth.Status {
			differs(truth, "response_items.status", string(stored.Status), string(truth.Status), wrong)
		}
		if stored.Type != truth.Type {
			differs(truth, "response_items.type", string(stored.Type), string(truth.Type), wrong)
		}
		if !bytes.Equal(stored.Item, truth.Item) {
			path, a, b := jsondiff.First(stored.Item, truth.Item)
			differs(truth, strings.TrimSuffix("response_items.item."+path, "."), a, b, wrong)
		}
	}
	for i, truth := range x.truth.Items {
		if !present[i] {
			differs(truth, "response_items", jsondiff.Absent, outline(truth), "response_items lacks an item of the log.")
		}
	}
}

// witness is the trace if it is what gave the truth, and otherwise nil.
func (x *examination) witness() *trace {
	if x.agrees || !x.restorable && x.truth != nil {
		return x.trace
	}
	return nil
}
