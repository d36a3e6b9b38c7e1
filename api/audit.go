package api

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"strconv"

	"respool/api/internal/dialect"
	"respool/audit"
	"respool/internal/budget"
)

// maxDeltas is the largest page of raw deltas. A response may have a million.
const maxDeltas = 20_000

type auditPage struct {
	Object string `json:"object"`
	*audit.Report
	// HasMore says that deltas follow the last one in this page.
	HasMore bool `json:"has_more"`
}

func newAuditPage(report *audit.Report, hasMore bool) auditPage {
	return auditPage{Object: "response.audit", Report: report, HasMore: hasMore}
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
	page, err := a.auditPage(r, id, after+1, limit)
	if err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, page)
	return nil
}

// auditPage returns a response's report with up to limit deltas from an index on.
// A first page always comes from a new audit, which requests that arrive meanwhile share.
func (a *API) auditPage(r *http.Request, id string, from, limit int) (auditPage, error) {
	key := id + tenantOf(r)
	known := a.outlines.find(key)
	if known == nil || from == 0 {
		var (
			own     auditPage
			audited bool
		)
		shared, err, _ := a.outlines.audits.Do(key, func() (any, error) {
			audited = true
			report, err := a.explain(r, id)
			if err != nil {
				return (*outline)(nil), err
			}
			own = pageOfReport(report, from, limit)
			next := outlineOf(key, report)
			a.outlines.replace(key, next)
			return next, nil
		})
		if audited || errors.Is(err, budget.ErrBusy) {
			return own, err
		}
		known = shared.(*outline)
	}
	if known != nil {
		ctx, cancel := withQueryTimeout(r)
		defer cancel()
		return known.page(ctx, a.Store, tenantOf(r), from, limit)
	}
	report, err := a.explain(r, id)
	if err != nil {
		return auditPage{}, err
	}
	return pageOfReport(report, from, limit), nil
}

func (a *API) explain(r *http.Request, id string) (*audit.Report, error) {
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	return audit.Explain(ctx, a.Store, tenantOf(r), id)
}

func pageOfReport(report *audit.Report, from, limit int) auditPage {
	page := *report
	rest := report.Deltas[min(from, len(report.Deltas)):]
	page.Deltas = rest[:min(limit, len(rest))]
	return newAuditPage(&page, len(rest) > limit)
}
