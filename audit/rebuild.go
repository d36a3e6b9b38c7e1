package audit

import (
	"context"
	"fmt"
)

// A Repair is what a rebuild did about one response that had errors.
type Repair struct {
	ResponseID string `json:"response_id"`
	// Restored are the errors that it mended, and Left those that it could not, for the reason given.
	Restored []Finding `json:"restored,omitzero"`
	Left     []Finding `json:"left,omitzero"`
	Reason   string    `json:"reason,omitzero"`
}

// A RebuildSummary counts responses.
type RebuildSummary struct {
	Responses int `json:"responses"`
	Restored  int `json:"restored"`
	// Left still have errors.
	Left   int  `json:"left"`
	DryRun bool `json:"dry_run"`
}

// A Rebuild restores response_items and the responses' own rows from their
// logs. It writes only where they differ.
type Rebuild struct {
	Sweep
	// DryRun reports the repairs without making them.
	DryRun bool
}

// Run passes each repair to visit, once it is made.
func (r Rebuild) Run(ctx context.Context, visit func(Repair)) (RebuildSummary, error) {
	summary := RebuildSummary{DryRun: r.DryRun}
	err := r.each(ctx, func(x *examination) error {
		summary.Responses++
		repair := x.repair()
		if repair.Restored != nil {
			if !r.DryRun {
				if err := r.Store.Restore(ctx, x.record.ID, x.expected); err != nil {
					return fmt.Errorf("restore %s: %w", x.record.ID, err)
				}
			}
			summary.Restored++
		}
		if repair.Left != nil {
			summary.Left++
		}
		if repair.Restored != nil || repair.Left != nil {
			visit(repair)
		}
		return nil
	})
	return summary, err
}

// repair sorts the errors into those that writing the expected rows mends, and the rest.
func (x *examination) repair() Repair {
	repair := Repair{ResponseID: x.record.ID}
	for _, f := range x.found.list {
		inRows := f.Code == codeWrongRow || f.Code == codeWrongItem
		switch {
		case f.Severity != Error:
		case inRows && x.rebuildable && x.expected.Ended:
			repair.Restored = append(repair.Restored, f)
		case inRows && x.rebuildable:
			repair.Left = append(repair.Left, f)
			repair.Reason = "It is still running, so its rows are its projector's. Rebuild it once it has ended."
		case f.Code == codeOtherFold:
			repair.Left = append(repair.Left, f)
			repair.Reason = "A newer release made it. Rebuild it with that release."
		default:
			repair.Left = append(repair.Left, f)
			repair.Reason = "The fault is in its log or its request, which a rebuild never changes. Restore those from a backup."
		}
	}
	return repair
}
