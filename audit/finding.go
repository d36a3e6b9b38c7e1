// Package audit proves stored statuses from the raw deltas, explains them,
// restores the tables that repeat a log, and checks other servers' output.
//
// It decides no status itself: it runs the fold again and compares. It never
// changes a log.
package audit

import (
	"cmp"
	"slices"

	"respool/audit/internal/grammar"
)

// Severity says whether a finding fails an audit.
type Severity string

// The severities.
const (
	// Error is something stored or sent that is not true.
	Error Severity = "error"
	// Warning is something true that deserves a look.
	Warning Severity = "warning"
)

// A Finding is one thing that an audit has to say about a response.
type Finding struct {
	Severity   Severity `json:"severity"`
	Code       string   `json:"code"`
	ResponseID string   `json:"response_id,omitzero"`
	// Item is an output index.
	Item   *int   `json:"output_index,omitzero"`
	ItemID string `json:"item_id,omitzero"`
	// Sequence places the finding in a stored log, and Line in a file.
	Sequence *int `json:"sequence_number,omitzero"`
	Line     int  `json:"line,omitzero"`
	// Field names the value that is Stored and should be Derived. Long values are cut to where they differ.
	Field   string `json:"field,omitzero"`
	Stored  string `json:"stored,omitzero"`
	Derived string `json:"derived,omitzero"`
	// Delta is the one that decides the derived value.
	Delta   *Delta `json:"delta,omitzero"`
	Message string `json:"message"`
}

// The codes of findings about stored responses. Package grammar has the rest.
const (
	codeDamagedLog    = "damaged_log"
	codeWrongEvent    = "wrong_event"
	codeWrongItem     = "wrong_item"
	codeWrongRow      = "wrong_row"
	codeOtherFold     = "other_fold"
	codeSalvaged      = "salvaged"
	codeNoFinish      = "no_finish_reason"
	codeUnknownFinish = "unknown_finish_reason"
	codeForcedCall    = "forced_call_missing"
	codeForbiddenCall = "forbidden_call"
	codeUnchecked     = "schema_unchecked"
)

func findingOf(f grammar.Fault) Finding {
	severity := Error
	if f.Warning {
		severity = Warning
	}
	return Finding{
		Severity: severity, Code: f.Code, ResponseID: f.Reply, Item: f.Item, ItemID: f.ItemID,
		Stored: f.Stated, Derived: f.Derived, Message: f.Message,
	}
}

func anyError(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error })
}

// A Tally counts findings.
type Tally struct {
	Errors   int `json:"errors"`
	Warnings int `json:"warnings"`
}

func (t *Tally) add(f Finding) {
	if f.Severity == Error {
		t.Errors++
	} else {
		t.Warnings++
	}
}

// findings collects the findings about one response.
type findings struct {
	id   string
	list []Finding
}

// add records a finding. One with no severity is an error.
func (fs *findings) add(f Finding) {
	f.ResponseID = fs.id
	f.Severity = cmp.Or(f.Severity, Error)
	fs.list = append(fs.list, f)
}
