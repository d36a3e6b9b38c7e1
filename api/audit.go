package api

import (
	"cmp"
	"math"
	"net/http"
	"strconv"

	"respool/api/internal/dialect"
	"respool/audit"
)

// maxDeltas is the largest page of raw deltas. A response may have a million.
const maxDeltas = 20_000

type auditPage struct {
	Object string `json:"object"`
	*audit.Report
	// HasMore says that deltas follow the last one in this page.
	HasMore bool `json:"has_more"`
}

func (a *API) auditResponse(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	after, afterErr := readInt("after", cmp.Or(query.Get("after"), "-1"), -1, math.MaxInt32)
	limit, limitErr := readInt("limit", cmp.Or(query.Get("limit"), strconv.Itoa(maxDeltas)), 0, maxDeltas)
	if err := cmp.Or(afterErr, limitErr); err != nil {
		return err
	}
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	report, err := audit.Explain(ctx, a.Store, tenantOf(r), id)
	if err != nil {
		return err
	}
	rest := report.Deltas[min(after+1, len(report.Deltas)):]
	report.Deltas = rest[:min(limit, len(rest))]
	dialect.WriteJSON(w, http.StatusOK, auditPage{Object: "response.audit", Report: report, HasMore: len(rest) > limit})
	return nil
}
