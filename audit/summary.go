package audit

import (
	"cmp"
	"slices"

	"respool/events"
	"respool/projector/fold"
)

// A Summary counts what an audit saw.
type Summary struct {
	Responses int `json:"responses"`
	Tally
	// Groups are sorted by model and engine.
	Groups []Group `json:"groups"`
}

// A Group counts the responses of one model whose last attempt ran on one kind of
// engine. The engine is empty for those that no worker took.
type Group struct {
	Model     string `json:"model"`
	Engine    string `json:"engine"`
	Responses int    `json:"responses"`

	Completed  int `json:"completed"`
	Incomplete int `json:"incomplete"`
	Failed     int `json:"failed"`
	Cancelled  int `json:"cancelled"`
	Running    int `json:"running"`

	// CutCalls are calls that ended incomplete.
	CutCalls  int `json:"cut_calls"`
	Failovers int `json:"failovers"`
	// FinishMissing and FinishCorrected count responses whose engine gave no
	// finish reason, or a wrong one. Corrections splits the latter by kind.
	FinishMissing   int                     `json:"finish_missing"`
	FinishCorrected int                     `json:"finish_corrected"`
	Corrections     map[fold.Correction]int `json:"corrections"`
}

func (s *Summary) group(model, engine string) *Group {
	at, found := slices.BinarySearchFunc(s.Groups, 0, func(g Group, _ int) int {
		return cmp.Or(cmp.Compare(g.Model, model), cmp.Compare(g.Engine, engine))
	})
	if !found {
		s.Groups = slices.Insert(s.Groups, at, Group{Model: model, Engine: engine, Corrections: map[fold.Correction]int{}})
	}
	return &s.Groups[at]
}

func (s *Summary) count(r *Report) {
	s.Responses++
	for _, f := range r.Findings {
		s.add(f)
	}
	engine := ""
	if len(r.Attempts) > 0 {
		engine = r.Attempts[len(r.Attempts)-1].Engine
	}
	g := s.group(r.Model, engine)
	g.Responses++
	verdict := cmp.Or(r.Verdict, &Verdict{Status: r.Status})
	switch verdict.Status {
	case events.Completed:
		g.Completed++
	case events.Incomplete:
		g.Incomplete++
	case events.Failed:
		g.Failed++
	case events.Cancelled:
		g.Cancelled++
	default:
		g.Running++
	}
	for _, item := range r.Items {
		if (item.Type.IsCall() || item.Type == events.MCPCall) && item.Status == events.Incomplete {
			g.CutCalls++
		}
	}
	for _, attempt := range r.Attempts {
		if attempt.Failover {
			g.Failovers++
		}
	}
	if verdict.Correction == fold.FinishMissing {
		g.FinishMissing++
	} else if verdict.Correction != "" {
		g.FinishCorrected++
		g.Corrections[verdict.Correction]++
	}
}
