package gateway

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"respool/events"
	"respool/internal/foldversion"
	"respool/projector/fold"
)

// foldVersionAge is how long the fleet's fold version is cached.
const foldVersionAge = time.Second

type cachedFoldVersion struct {
	version int
	readAt  time.Time
}

// foldVersion returns the version for a new response: the newest that this
// process and every projector have, so that any projector can take it over.
func (g *Gateway) foldVersion(ctx context.Context) (int, error) {
	if cached := g.fleetFold.Load(); cached != nil && time.Since(cached.readAt) < foldVersionAge {
		return cached.version, nil
	}
	version, err := g.Store.CommonFoldVersion(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the projectors' fold versions: %w", err)
	}
	if version == 0 {
		// The next projector may be of any release. This is not cached, since one may be starting right now.
		return foldversion.First, nil
	}
	version = min(version, fold.Newest)
	g.fleetFold.Store(&cachedFoldVersion{version: version, readAt: time.Now()})
	return version, nil
}

// checkFoldVersion refuses a request that asks for something which its version of the fold would ignore.
func checkFoldVersion(rules *foldversion.Rules, r *events.Request) error {
	var param, feature string
	switch {
	case r.WholeCalls && len(r.Tools) > 0 && !rules.WithholdsCalls:
		param, feature = "whole_calls", "Whole calls need"
	case r.Routes[events.ToolSearchFunction].Search && !rules.JSON.ToolSearch:
		param, feature = "tools", "A tool search needs"
	case r.MCP != nil && !rules.TakesSteps:
		param, feature = "tools", "An MCP server needs"
	case r.Compaction != nil && !rules.TakesSteps:
		feature = "Compaction needs"
	case r.WarmUp && !rules.WarmsUp:
		feature = "Warming the cache needs"
	default:
		return nil
	}
	return &events.Problem{
		Status: http.StatusServiceUnavailable, Code: "projector_too_old", Param: param,
		Message: feature + " a running projector, and every projector to be of this release. Try again when the upgrade is over.",
	}
}
