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

// compareRow checks the response's own row against what is expected.
func (x *examination) compareRow() {
	stored, expected := &x.record.Projection, x.expected
	addDifference := func(field, stored, derived string, delta *Delta) {
		x.found.add(Finding{
			Code: codeWrongRow, Field: field, Stored: cmp.Or(stored, jsondiff.Absent), Derived: cmp.Or(derived, jsondiff.Absent),
			Delta: delta, Message: "The response's row is not what its log gives.",
		})
	}
	ending, creation := x.source.statusDelta(), x.source.delta(0)
	for _, column := range []struct {
		name            string
		stored, derived any
		delta           *Delta
	}{
		{"responses.status", stored.Status, expected.Status, ending},
		{"responses.rule", stored.Rule, expected.Rule, ending},
		{"responses.event_count", stored.EventCount, expected.EventCount, ending},
		{"responses.ended_at IS NOT NULL", stored.Ended, expected.Ended, ending},
		{"has a row in live", stored.Live, expected.Live, ending},
		{"responses.model", stored.Model, expected.Model, creation},
		{"responses.background", stored.Background, expected.Background, creation},
		{"responses.store", stored.Store, expected.Store, creation},
		{"responses.previous_id", stored.PreviousID, expected.PreviousID, creation},
		{"responses.created_at", stored.CreatedAt, expected.CreatedAt, creation},
	} {
		if column.stored != column.derived {
			addDifference(column.name, fmt.Sprint(column.stored), fmt.Sprint(column.derived), column.delta)
		}
	}
	if !slices.EqualFunc(stored.MetadataDigests, expected.MetadataDigests, bytes.Equal) {
		a, b := jsondiff.Excerpts(fmt.Sprintf("%x", stored.MetadataDigests), fmt.Sprintf("%x", expected.MetadataDigests))
		addDifference("responses.metadata_digests", a, b, creation)
	}
	if damage := x.record.ResponseDamage; damage != nil {
		addDifference("responses.response", fmt.Sprintf("(undecodable: %v)", damage), jsondiff.Head(string(expected.Response)), ending)
	} else if !bytes.Equal(stored.Response, expected.Response) {
		path, a, b := jsondiff.First(stored.Response, expected.Response)
		addDifference(strings.TrimSuffix("responses.response."+path, "."), a, b, ending)
	}
}

// compareItems checks response_items against what is expected.
func (x *examination) compareItems() {
	addDifference := func(row store.ItemRow, field, stored, derived, message string) {
		x.found.add(Finding{
			Code: codeWrongItem, Item: &row.Index, ItemID: headOf(row.Item).ID, Field: field,
			Stored: stored, Derived: derived, Delta: x.source.itemDelta(row.Index), Message: message,
		})
	}
	outline := func(row store.ItemRow) string { return fmt.Sprint(row.Status, " ", row.Type) }
	const wrong = "An item's row is not what the log gives."
	present := make([]bool, len(x.expected.Items))
	for _, stored := range x.record.Items {
		if stored.Index < 0 || stored.Index >= len(present) {
			addDifference(stored, "response_items", outline(stored), jsondiff.Absent, "response_items has an item that the log does not.")
			continue
		}
		present[stored.Index] = true
		expected := x.expected.Items[stored.Index]
		if stored.Status != expected.Status {
			addDifference(expected, "response_items.status", string(stored.Status), string(expected.Status), wrong)
		}
		if stored.Type != expected.Type {
			addDifference(expected, "response_items.type", string(stored.Type), string(expected.Type), wrong)
		}
		if !bytes.Equal(stored.Item, expected.Item) {
			path, a, b := jsondiff.First(stored.Item, expected.Item)
			addDifference(expected, strings.TrimSuffix("response_items.item."+path, "."), a, b, wrong)
		}
	}
	for i, expected := range x.expected.Items {
		if !present[i] {
			addDifference(expected, "response_items", jsondiff.Absent, outline(expected), "response_items lacks an item of the log.")
		}
	}
}
