package audit

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/audit"
	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

type page struct {
	Data    []events.Response
	HasMore bool `json:"has_more"`
}

func list(c *rig.Client, query string) (ids []string, more bool) {
	c.T.Helper()
	p := rig.OK[page](c, http.MethodGet, "/v1/responses?"+query, "")
	for _, response := range p.Data {
		ids = append(ids, response.ID)
	}
	return ids, p.HasMore
}

func newKey(t *testing.T, fleet *rig.Fleet, tenant string) string {
	t.Helper()
	result := fleet.Run("keys", "create", "--tenant", tenant)
	require.Equal(t, 0, result.Code, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

func TestTheRoutes(t *testing.T) {
	t.Parallel()
	server, fleet := serve(t, play(nil))
	plain := server.Create(rig.Ask("hi", `"metadata":{"team":"a\u0000b","run":"1"}`)).ID
	cut := server.Create(rig.Ask("cut", tide, `"metadata":{"run":"1"}`)).ID
	middle := time.Now().Add(time.Millisecond)
	testkit.Until(t, "the clock has passed the bound", func() bool { return time.Now().After(middle) })
	short := server.Create(rig.Ask("length")).ID
	running := server.Stream(rig.Ask("wait", streamed, background)).Until(events.TextDelta).ID()
	server.Stream(rig.Ask("wait", streamed, background, `"store":false`)).Until(events.TextDelta)
	deleted := server.Create(rig.Ask("hi")).ID
	require.Equal(t, http.StatusOK, server.Do(http.MethodDelete, "/v1/responses/"+deleted, "").Status)

	t.Run("filters and pages", func(t *testing.T) {
		bound := url.QueryEscape(middle.Format(time.RFC3339Nano))
		for query, want := range map[string][]string{
			"":                             {running, short, cut, plain},
			"order=asc":                    {plain, cut, short, running},
			"status=incomplete":            {short, cut},
			"status=completed,in_progress": {running, plain},
			"item_status=incomplete":       {short, cut},
			"item_status=completed":        {cut, plain},
			"item_status=incomplete&item_type=function_call": {cut},
			"item_status=incomplete&item_type=reasoning":     nil,
			"model=scripted&status=completed":                {plain},
			"model=other":                                    nil,
			"since=" + bound:                                 {running, short},
			"until=" + bound:                                 {cut, plain},
			fmt.Sprint("since=", middle.Unix()+3600):         nil,
			"metadata[run]=1":                                {cut, plain},
			"metadata[run]=1&metadata[team]=a%00b":           {plain},
			"metadata[run]=":                                 nil,
			"after=" + short:                                 {cut, plain},
			"after=" + deleted + "&before=" + cut:            {running, short},
			"order=asc&after=" + cut:                         {short, running},
		} {
			got, more := list(server.For(t), query)
			assert.Equal(t, want, got, query)
			assert.False(t, more, query)
		}
		for query, want := range map[string][]string{"limit=2": {running, short}, "limit=2&before=" + plain: {short, cut}} {
			got, more := list(server.For(t), query)
			assert.Equal(t, want, got, query)
			assert.True(t, more, query)
		}
		for _, listed := range rig.OK[page](server.For(t), http.MethodGet, "/v1/responses", "").Data {
			assert.Equal(t, server.For(t).Get(listed.ID), &listed)
		}
	})

	t.Run("bad queries", func(t *testing.T) {
		for _, query := range []string{
			"status=done", "item_status=queued", "limit=0", "order=up", "after=x", "since=NaN",
			"model=%00", "model=%zz", "staus=failed", "model=a&model=b",
		} {
			assert.Equal(t, http.StatusBadRequest, server.For(t).Do(http.MethodGet, "/v1/responses?"+query, "").Status, query)
		}
	})

	t.Run("audit", func(t *testing.T) {
		type auditPage struct {
			audit.Report
			HasMore bool `json:"has_more"`
		}
		got := rig.OK[auditPage](server.For(t), http.MethodGet, "/v1/responses/"+cut+"/audit", "")
		require.True(t, got.Clean)
		verdict := fmt.Sprint(got.Verdict.Rule, " ", got.Verdict.Correction, " ", got.Verdict.FinishReasons)
		require.Equal(t, "short_call cut_hidden [tool_calls]", verdict)
		decisive := got.Deltas[*got.Verdict.Delta]
		require.Equal(t, `{"port": "Bre`, decisive.Text)
		require.Equal(t, new(2), decisive.Item)
		require.Len(t, got.Attempts, 1)
		require.Equal(t, "scripted", got.Attempts[0].Engine)

		part := rig.OK[auditPage](server.For(t), http.MethodGet, "/v1/responses/"+cut+"/audit?after=1&limit=2", "")
		require.Equal(t, got.Deltas[2:4], part.Deltas)
		require.True(t, part.HasMore)
		require.Equal(t, http.StatusNotFound, server.For(t).Do(http.MethodGet, "/v1/responses/"+deleted+"/audit", "").Status)
	})

	t.Run("a damaged row hides no other", func(t *testing.T) {
		testkit.Exec(t, fleet.DatabaseURL, "UPDATE responses SET response = '' WHERE id = $1", short)
		got := rig.OK[page](server.For(t), http.MethodGet, "/v1/responses?status=incomplete", "").Data
		require.Len(t, got, 2)
		require.Contains(t, got[0].Error.Message, "cannot be decoded")
		require.Nil(t, got[1].Error)
	})

	t.Run("tenants", func(t *testing.T) {
		stranger := server.For(t).With("X-Api-Key", newKey(t, fleet, "other"))
		testkit.Until(t, "keys are required", func() bool {
			return server.For(t).Do(http.MethodGet, "/v1/responses", "").Status == http.StatusUnauthorized
		})
		own := stranger.Create(rig.Ask("hi")).ID
		got, _ := list(stranger, "")
		require.Equal(t, []string{own}, got)
		require.Equal(t, http.StatusNotFound, stranger.Do(http.MethodGet, "/v1/responses/"+cut+"/audit", "").Status)
		outcomes := stranger.Do(http.MethodGet, "/console/outcomes", "")
		require.JSONEq(t, `{"outcomes":[{"status":"completed","count":1}],"limit":10000}`, string(outcomes.Body))
		workers := string(stranger.Do(http.MethodGet, "/console/workers", "").Body)
		require.Contains(t, workers, `"kind":"scripted"`)
		require.Contains(t, workers, `"health":"up"`)
		require.NotContains(t, workers, "http://")

		for _, path := range []string{"/console/outcomes", "/console/workers", "/v1/responses/" + cut + "/audit"} {
			assert.Equal(t, http.StatusUnauthorized, server.For(t).Do(http.MethodGet, path, "").Status, path)
		}
		for _, path := range []string{"/console", "/console/", "/console/static/main.js"} {
			reply := server.For(t).Do(http.MethodGet, path, "")
			assert.Equal(t, http.StatusOK, reply.Status, path)
			assert.Contains(t, reply.Header.Get("Content-Security-Policy"), "default-src 'none'")
		}
	})
}
