package store

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"respool/events"
	"respool/store/internal/codec"
)

// A Filter selects among the responses that are not hidden. A zero field selects all.
type Filter struct {
	Tenant string
	Model  string
	IDs    []string
	// Statuses are alternatives.
	Statuses []events.Status
	// ItemStatus and one of ItemTypes must be true of one and the same output item.
	ItemStatus events.Status
	ItemTypes  []events.ItemType
	// Since and Until bound the time of creation. Since is inclusive, and Until is not.
	Since, Until time.Time
	Metadata     map[string]string
	// Stored leaves out responses made with store:false.
	Stored bool
	// Above and Below bound the id, and are exclusive.
	Above, Below string
}

// MetadataDigests returns the metadata_digests column for a response's metadata.
func MetadataDigests(metadata map[string]string) [][]byte { return codec.MetadataDigests(metadata) }

// firstIDAt returns the lowest id that a response made at this time can have.
func firstIDAt(t time.Time) string {
	return events.ResponseID(min(max(t.UnixMilli(), 0), 1<<48-1), [12]byte{})
}

// where returns a condition on the responses table. It spells out only the
// filters in use, so that each combination is planned for its own index.
func (f Filter) where() (sql string, args []any) {
	conditions := []string{shown}
	param := func(value any) string {
		args = append(args, value)
		return fmt.Sprint("$", len(args))
	}
	add := func(inUse bool, condition string, value any) {
		if inUse {
			conditions = append(conditions, fmt.Sprintf(condition, param(value)))
		}
	}
	add(f.Tenant != "", "tenant = %s", f.Tenant)
	add(f.Model != "", "model = %s", f.Model)
	add(len(f.IDs) > 0, "id = ANY(%s)", f.IDs)
	add(!f.Since.IsZero(), "id >= %s", firstIDAt(f.Since))
	add(!f.Until.IsZero(), "id < %s", firstIDAt(f.Until))
	add(f.Above != "", "id > %s", f.Above)
	add(f.Below != "", "id < %s", f.Below)
	add(len(f.Metadata) > 0, "metadata_digests @> %s", MetadataDigests(f.Metadata))
	add(f.Stored, "store = %s", true)
	// An index returns its rows in order for =, but not for ANY.
	if len(f.Statuses) == 1 {
		add(true, "status = %s", f.Statuses[0])
	}
	add(len(f.Statuses) > 1, "status = ANY(%s)", f.Statuses)

	if f.ItemStatus != "" || f.ItemTypes != nil {
		conditions = append(conditions, fmt.Sprintf(
			`EXISTS (SELECT FROM response_items i WHERE response_id = id AND %s IN ('', i.status) AND coalesce(i.type = ANY(%s), true))`,
			param(f.ItemStatus), param(f.ItemTypes)))
	}
	if f.excludesCompleted() {
		// This selects nothing different, but lets Postgres use the partial index responses_not_completed.
		conditions = append(conditions, `status <> 'completed'`)
	}
	return strings.Join(conditions, " AND "), args
}

// excludesCompleted reports whether no completed response can match. Its items are completed, or are hosted calls that have failed.
func (f Filter) excludesCompleted() bool {
	byStatus := len(f.Statuses) > 0 && !slices.Contains(f.Statuses, events.Completed)
	byItem := f.ItemStatus == events.InProgress || f.ItemStatus == events.Incomplete
	return byStatus || byItem
}
