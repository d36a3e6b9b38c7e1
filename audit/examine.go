package audit

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"respool/audit/internal/grammar"
	"respool/audit/internal/jsondiff"
	"respool/events"
	"respool/internal/foldversion"
	"respool/projector/fold"
	"respool/store"
)

// An examination is the audit of one record.
type examination struct {
	record *store.Record
	found  findings
	log    *storedLog
	deltas []Delta
	// trace is nil if the deltas could not be folded.
	trace *trace
	// agrees says that the trace gave the stored events, byte for byte.
	agrees bool
	// truth is what the rows should hold. It is nil if the log is too damaged to say.
	truth *store.Projection
	// restorable says that truth is what clients saw, and that nothing in the log contradicts it.
	restorable bool
}

func examine(record *store.Record) *examination {
	x := &examination{record: record, found: findings{id: record.ID}}
	if _, err := foldversion.RulesOf(record.FoldVersion); err != nil {
		// This is an error, or a changed version number could hide a changed log.
		x.log, x.deltas = &storedLog{}, []Delta{}
		x.found.add(Finding{
			Code: codeOtherFold, Field: "responses.fold_version", Stored: strconv.Itoa(record.FoldVersion),
			Message: fmt.Sprintf("The response cannot be checked: %v. Audit it with a newer release.", err),
		})
		return x
	}
	x.log = joinLog(record.Log, &x.found)
	x.deltas = numbered(x.log.deltas)
	served := project(x.log.events)
	sound := x.log.eventsWhole && x.log.checkGrammar(record.Live, &x.found)
	x.refold(served)

	contradicted := false
	if x.trace != nil && x.log.eventsWhole {
		contradicted = x.compareEvents()
	}
	switch {
	case x.trace != nil && !x.agrees && (contradicted || !sound && !x.salvaged()):
		x.truth = project(x.trace.events)
		x.truth.Rule = x.derivedRule()
	case sound || x.agrees:
		x.truth, x.restorable = served, sound && !contradicted
		x.truth.Rule = x.servedRule(served)
	}
	if x.truth != nil {
		x.compareRow()
		x.compareItems()
	}
	if x.agrees && served.Status == events.Completed {
		x.doubtCompletion(served)
	}
	return x
}

func (x *examination) salvaged() bool {
	if len(x.deltas) == 0 || len(x.log.events) == 0 {
		return false
	}
	last := x.deltas[len(x.deltas)-1].Delta
	return last.Kind == events.KindAbandon && last.Text == fold.SalvageReason && x.log.events[len(x.log.events)-1].Type == events.ResponseFailed
}

func (x *examination) refold(served *store.Projection) {
	if damage := x.record.RequestDamage; damage != nil {
		x.found.add(Finding{Code: codeDamagedLog, Field: "responses.request", Message: fmt.Sprintf("The request cannot be decoded: %v.", damage)})
		return
	}
	if !x.log.deltasWhole {
		return
	}
	// A log starts with the time, so that a changed row or event cannot pass for the truth.
	createdAt := served.CreatedAt
	if len(x.deltas) > 0 && x.deltas[0].Delta.Kind == events.KindClock {
		createdAt = x.deltas[0].Time
	}
	var err error
	if x.trace, err = refold(x.record, createdAt, x.deltas); err != nil {
		x.differs(Finding{Code: codeDamagedLog, Field: "log.deltas", Message: fmt.Sprintf("The deltas cannot be folded: %v.", err)})
	}
}

// differs reports that the deltas do not give the log. It is true unless
// something other than corruption explains that.
func (x *examination) differs(f Finding) bool {
	if x.salvaged() {
		f.Severity, f.Code = Warning, codeSalvaged
		f.Message = "The projector could not go on from this log, so it closed the stored items and failed the response."
	}
	x.found.add(f)
	return f.Severity != Warning
}

// compareEvents reports the first event that the deltas do not give, since the
// rest mostly follow from it. It is true if that shows corruption.
func (x *examination) compareEvents() bool {
	stored, derived := x.log.events, x.trace.events
	at := 0
	for at < min(len(stored), len(derived)) && bytes.Equal(stored[at].Data, derived[at].Data) {
		at++
	}
	f := Finding{Code: codeWrongEvent, Sequence: &at, Delta: x.trace.statusDelta(), Message: "A stored event is not the one that the deltas give."}
	switch {
	case at < len(stored) && at < len(derived):
		f.Field, f.Stored, f.Derived = jsondiff.First(stored[at].Data, derived[at].Data)
		f.Item, f.Delta = outputIndexOf(derived[at]), x.trace.delta(x.trace.madeBy[at])
	case at < len(stored):
		f.Field, f.Stored, f.Derived, f.Item = "type", string(stored[at].Type), jsondiff.Absent, outputIndexOf(stored[at])
	case at < len(derived):
		f.Field, f.Stored, f.Derived, f.Item = "type", jsondiff.Absent, string(derived[at].Type), outputIndexOf(derived[at])
		f.Delta = x.trace.delta(x.trace.madeBy[at])
	case x.trace.end >= 0 && x.trace.end < len(x.deltas)-1:
		f = Finding{
			Code: codeDamagedLog, Field: "log.deltas", Stored: strconv.Itoa(len(x.deltas)), Derived: strconv.Itoa(x.trace.end + 1),
			Delta: x.trace.delta(x.trace.end), Message: "The log holds deltas after the one that ended it.",
		}
	default:
		x.agrees = true
		return false
	}
	return x.differs(f)
}

func (x *examination) derivedRule() string {
	if x.trace.end < 0 {
		return ""
	}
	return string(x.trace.fold.Verdict().Rule)
}

// servedRule is the rule behind the stored events. Where this fold cannot tell, the stored one stands.
func (x *examination) servedRule(served *store.Projection) string {
	switch {
	case !served.Ended:
		return ""
	case x.salvaged():
		return string(fold.RuleAbandoned)
	case x.agrees:
		return x.derivedRule()
	}
	return x.record.Rule
}

// normalFinishes are the finish reasons that are known to mean that the model finished.
var normalFinishes = []string{"stop", "tool_calls", "function_call"}

// doubtCompletion warns of a completion that rests on weak evidence.
func (x *examination) doubtCompletion(served *store.Projection) {
	warn := func(code, message string) {
		x.found.add(Finding{Severity: Warning, Code: code, Delta: x.trace.statusDelta(), Message: message})
	}
	evidence := x.trace.fold.Evidence()
	if len(evidence.Finishes) == 0 {
		warn(codeNoFinish, "The response is completed, but the engine gave no finish reason.")
	}
	for _, reason := range evidence.Finishes {
		if !slices.Contains(normalFinishes, reason) {
			warn(codeUnknownFinish, fmt.Sprintf("The response is completed, but its finish reason %.80q is unknown.", reason))
		}
	}
	if evidence.BudgetSpent {
		warn(grammar.BudgetSpent, fmt.Sprintf("The response is completed, but used all of its %d tokens.", *x.record.Request.MaxOutputTokens))
	}
	called := slices.ContainsFunc(served.Items, func(item store.ItemRow) bool { return item.Type.IsCall() })
	if x.record.Request.ToolChoice.Mode == events.ChooseRequired && !called {
		warn(codeForcedCall, "The response is completed with no call, though tool_choice demanded one.")
	}
}
