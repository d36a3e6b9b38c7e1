package api

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"respool/audit"
	"respool/store"
)

// An API keeps the outlines of its latest audits, so that a client's later pages need no fold.
const (
	maxOutlines  = 8
	outlineLasts = time.Minute
)

// An outline is an audit's report less its deltas, which can be read from the store again. It takes two bytes for each.
type outline struct {
	key    string
	made   time.Time
	report audit.Report
	// items has the output index of each delta, or noItem.
	items []int16
}

const noItem = -1

// outlineOf returns nil for a response that is running or has findings, whose stored deltas may not be the report's.
func outlineOf(key string, report *audit.Report) *outline {
	if report.Verdict == nil || len(report.Findings) > 0 {
		return nil
	}
	o := &outline{key: key, made: time.Now(), report: *report, items: make([]int16, len(report.Deltas))}
	for i, delta := range report.Deltas {
		o.items[i] = noItem
		if delta.Item != nil {
			o.items[i] = int16(*delta.Item)
		}
	}
	o.report.Deltas = nil
	o.detach()
	return o
}

// detach copies the indexes that the report points to. The originals lie in the audit's log, and would keep it in memory.
func (o *outline) detach() {
	r := &o.report
	r.Verdict, r.Attempts, r.Items = new(*r.Verdict), slices.Clone(r.Attempts), slices.Clone(r.Items)
	r.Verdict.Delta = cloneIndex(r.Verdict.Delta)
	for i := range r.Attempts {
		r.Attempts[i].LastDelta = cloneIndex(r.Attempts[i].LastDelta)
	}
	for i := range r.Items {
		r.Items[i].Delta = cloneIndex(r.Items[i].Delta)
	}
}

func cloneIndex(index *int) *int {
	if index == nil {
		return nil
	}
	return new(*index)
}

// page returns the report with up to limit deltas from an index on.
func (o *outline) page(ctx context.Context, s *store.Store, tenant string, from, limit int) (auditPage, error) {
	deltas, err := s.Deltas(ctx, tenant, o.report.ID, from, min(limit, len(o.items)-from))
	if err != nil {
		return auditPage{}, err
	}
	report := o.report
	report.Deltas = make([]audit.Delta, len(deltas))
	for i, delta := range deltas {
		report.Deltas[i] = audit.Delta{Index: from + i, Kind: delta.Kind.String(), Delta: delta}
		if item := o.items[from+i]; item != noItem {
			report.Deltas[i].Item = new(int(item))
		}
	}
	return newAuditPage(&report, from+limit < len(o.items)), nil
}

// outlines is safe for concurrent use.
type outlines struct {
	// audits lets requests for the same response share one audit.
	audits singleflight.Group

	mu sync.Mutex
	// recent is oldest first.
	recent []*outline
}

// find returns nil if there is no such outline, or it is too old.
func (c *outlines) find(key string) *outline {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.recent, func(o *outline) bool { return o.key == key && time.Since(o.made) < outlineLasts })
	if at < 0 {
		return nil
	}
	return c.recent[at]
}

// replace drops a key's outline, and keeps next unless that is nil.
func (c *outlines) replace(key string, next *outline) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent = slices.DeleteFunc(c.recent, func(o *outline) bool { return o.key == key })
	if next != nil {
		c.recent = append(c.recent, next)
	}
	c.recent = slices.Delete(c.recent, 0, max(0, len(c.recent)-maxOutlines))
}
