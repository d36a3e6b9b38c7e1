package api

import (
	"net/http"

	"respool/api/internal/console"
	"respool/api/internal/dialect"
	"respool/store"
)

// countedResponses is the most responses whose outcomes are counted, since an open console asks every few seconds.
const countedResponses = 10_000

func (a *API) consoleOutcomes(w http.ResponseWriter, r *http.Request) error {
	s, err := readSearch(r)
	if err != nil {
		return err
	}
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	outcomes, err := a.Store.Outcomes(ctx, s.filter, countedResponses)
	if err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, struct {
		Outcomes []store.Outcome `json:"outcomes"`
		Limit    int             `json:"limit"`
	}{outcomes, countedResponses})
	return nil
}

func (a *API) consoleWorkers(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	workers, err := a.Store.Workers(ctx)
	if err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, struct {
		Workers []console.Worker `json:"workers"`
	}{console.Workers(workers)})
	return nil
}
