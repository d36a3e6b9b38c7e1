package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"respool/events"
	"respool/internal/foldversion"
	"respool/internal/logcheck"
	"respool/projector/fold"
	"respool/store"
)

// An outcome is a response as the store has it at the end of an episode.
type outcome struct {
	*response
	record *store.Record
	deltas []events.Delta
	log    []events.Event
	// final is the response of the terminal event.
	final *events.Response
}

// check tests a response against the four promises, and the rules for its calls.
func (e *episode) check(r *response) {
	if e.violation != nil {
		return
	}
	o := &outcome{response: r, record: must(e.store.Records(background, store.Filter{IDs: []string{r.id}}))[0]}
	for _, check := range []func() error{
		o.checkLog,       // accepted means ended
		o.checkPublished, // seen means stored
		o.checkRows,      // one truth
		o.checkText,
		o.checkUsage,
		func() error { return o.checkCalls(e.report.Activity) },
		func() error { return o.checkEnding(e.settings) },
		o.checkRefold, // checkable
	} {
		if err := check(); err != nil {
			e.violation = fmt.Errorf("%s: %w", r.id, err)
			return
		}
	}
	e.report.Endings[fmt.Sprintf("%s by rule %s", o.final.Status, o.record.Rule)]++
}

// checkLog joins the log's rows, which must follow each other with no gap or overlap, up to one terminal event.
func (o *outcome) checkLog() error {
	for _, row := range o.record.Log {
		if row.FirstDelta != len(o.deltas) || row.FirstSequence != len(o.log) {
			return fmt.Errorf("%w: a row starts at delta %d and event %d, after %d and %d",
				errBrokenLog, row.FirstDelta, row.FirstSequence, len(o.deltas), len(o.log))
		}
		o.deltas = append(o.deltas, row.Deltas...)
		o.log = append(o.log, row.Events...)
	}
	final, err := logcheck.Whole(o.log)
	if err != nil {
		return fmt.Errorf("%w: %w", errBrokenLog, err)
	}
	o.final = final
	return nil
}

func (o *outcome) checkPublished() error {
	for _, message := range o.published {
		_, list, err := events.DecodeEvents(message)
		if err != nil {
			return err
		}
		for _, event := range list {
			if event.Sequence >= len(o.log) || !bytes.Equal(event.Data, o.log[event.Sequence].Data) {
				return fmt.Errorf("%w: %.300s", errNotStored, event.Data)
			}
		}
	}
	return nil
}

// checkRows compares the response's own row and its items' rows with the terminal event.
func (o *outcome) checkRows() error {
	terminal := o.log[len(o.log)-1].Data
	if o.record.Status != o.final.Status || !bytes.HasSuffix(terminal, slices.Concat([]byte(`"response":`), o.record.Response, []byte("}"))) {
		return fmt.Errorf("%w: its row says %s, and differs from its terminal event", errMisreported, o.record.Status)
	}
	sameItem := func(row store.ItemRow, item events.Item) bool {
		return row.Status == item.Status && bytes.Contains(terminal, row.Item)
	}
	if !slices.EqualFunc(o.record.Items, o.final.Output, sameItem) {
		return fmt.Errorf("%w: its items' rows differ from its terminal event", errMisreported)
	}
	return nil
}

// checkText compares the output with the script. A response that was stopped has a start of it, and any other has all.
func (o *outcome) checkText() error {
	said, whole := o.script.said(), o.script.whole
	if o.loop != nil {
		earlier := o.loop.itemsBeforeLastTurn()
		said, whole = slices.Concat(earlier, said), slices.Concat(earlier, whole)
	}
	output, ranToEnd := o.final.Output, o.ranToEnd()
	if len(output) > len(said) || ranToEnd && len(output) < len(said) {
		return fmt.Errorf("%w: it has %d items, and the engine made %d", errWrongText, len(output), len(said))
	}
	for i, item := range output {
		text, mayBeCut := item.Text(), !ranToEnd && i == len(output)-1
		if item.Type != said[i].kind || !strings.HasPrefix(said[i].text, text) || !mayBeCut && text != said[i].text {
			return fmt.Errorf("%w: item %d is the %s %.200q, and the engine said the %s %.200q",
				errWrongText, i, item.Type, text, said[i].kind, said[i].text)
		}
		if item.Status == events.Completed && text != whole[i].text {
			return fmt.Errorf("%w: item %d is completed, and was cut", errMisreported, i)
		}
	}
	return nil
}

func (o *outcome) ranToEnd() bool {
	return o.final.Status == events.Completed || o.final.Status == events.Incomplete
}

// checkUsage requires the sum over the generations, unless the response was stopped in the middle of one.
func (o *outcome) checkUsage() error {
	// An attempt that reported no usage is counted by its deltas, of which a large token has several.
	isExact := o.ranToEnd() && !o.script.large || fold.Rule(o.record.Rule) == fold.RuleOutcomeUnknown
	if !isExact {
		return nil
	}
	turns := []*turn{{script: o.script, hasUsage: o.count(events.KindUsage) > 0}}
	if o.loop != nil {
		turns = o.loop.turns[:o.loop.finished]
	}
	var input, output int
	for _, t := range turns {
		output += len(t.tokens)
		if t.hasUsage {
			input += t.inputTokens
		}
	}
	if got := cmp.Or(o.final.Usage, &events.Usage{}); got.InputTokens != input || got.OutputTokens != output {
		return fmt.Errorf("%w: its usage is %+v, for %d tokens in and %d out", errMisreported, got, input, output)
	}
	return nil
}

// checkEnding accepts the script's own status, and another only if something that happened accounts for it.
func (o *outcome) checkEnding(s settings) error {
	var accounted bool
	switch status, rule := o.final.Status, fold.Rule(o.record.Rule); {
	case o.cancelOrdered:
		accounted = status == events.Cancelled
	case o.calm && o.unreadFor() > readerGrace+timeoutSlack:
		return fmt.Errorf("%w: it went on for %s with no reader", errStuck, o.unreadFor())
	case status == events.Cancelled:
		// Faults can keep the API's notices of a reader from the projector.
		accounted = !o.final.Background && (o.disturbed || o.unreadFor() >= readerGrace-events.NoticeEvery)
	case o.salvaged():
		accounted = o.script.unstorable || o.loop != nil && o.loop.hasCall(func(c *call) bool { return c.unstorable })
	case rule == fold.RuleAbandoned:
		accounted = o.endedAt-o.acceptedAt > s.QueueTimeout
	case rule == fold.RuleOutcomeUnknown:
		accounted = o.loop.hasCall(func(c *call) bool { return c.tool == payTool && c.endedUnknown() && (c.troubled || o.disturbed) })
	case rule == fold.RuleListingFailed:
		accounted = o.loop.listing.troubled || o.disturbed
	case o.crashesEngines:
		// Under other faults it may crash an engine in a run that is never committed.
		accounted = status == events.Failed && (o.disturbed || o.crashes <= o.tries())
	case status == events.Failed:
		accounted = o.disturbed && (rule == fold.RuleRefused || o.attemptsOfLastGeneration() >= o.tries()) || o.cannotGoOn()
	default:
		accounted = status == o.script.status && (o.disturbed || o.troubled || o.count(events.KindStart) <= o.steps()+o.pauses)
	}
	if !accounted {
		return fmt.Errorf("%w: nothing accounts for its ending %s by rule %s after %d attempts, with the error %+v",
			errMisreported, o.final.Status, o.record.Rule, o.count(events.KindStart), o.final.Error)
	}
	return nil
}

// timeoutSlack is how late a timeout may take effect: a notice, a few ticks, a commit and two hiccups.
const timeoutSlack = 2500*time.Millisecond + 2*longestPause

// unreadFor is how long the response went on after its reader had left.
func (o *outcome) unreadFor() time.Duration {
	if !o.readerLeft {
		return 0
	}
	return o.endedAt - o.readerLeftAt
}

// tries is the fewest attempts with no progress after which a response may fail.
func (o *outcome) tries() int {
	rules := must(foldversion.RulesOf(o.foldVersion))
	return cmp.Or(rules.MaxCrashesWithoutProgress, rules.MaxAttemptsWithoutProgress)
}

// cannotGoOn reports whether a response of the first fold version was interrupted where that version gives up.
func (o *outcome) cannotGoOn() bool {
	rules := must(foldversion.RulesOf(o.foldVersion))
	if rules.ContinuesAnyOutput || !o.disturbed && !o.troubled {
		return false
	}
	budgetSpent := o.script.budget != nil && o.final.Usage != nil && o.final.Usage.OutputTokens >= *o.script.budget
	// Without a transcript, a call that the engine has parsed cannot be continued.
	return budgetSpent || o.count(events.KindCall) > 0 || o.count(events.KindStart) >= rules.MaxInterruptions
}

func (o *outcome) count(kind events.DeltaKind) int {
	count := 0
	for i := range o.deltas {
		if o.deltas[i].Kind == kind {
			count++
		}
	}
	return count
}

// attemptsOfLastGeneration counts the starts since the last step that finished.
func (o *outcome) attemptsOfLastGeneration() int {
	attempts := 0
	for i := range o.deltas {
		switch delta := &o.deltas[i]; {
		case delta.Kind == events.KindFinish, delta.Kind == events.KindStart && delta.Start.IsExecutor:
			attempts = 0
		case delta.Kind == events.KindStart:
			attempts++
		}
	}
	return attempts
}

func (o *outcome) salvaged() bool {
	return o.final.Error != nil && o.final.Error.Message == fold.SalvageReason
}

// checkRefold does what the audit does. A salvaged log is excused, since it was ended from its events.
func (o *outcome) checkRefold() error {
	if o.salvaged() {
		return nil
	}
	f := must(fold.NewVersion(o.record.FoldVersion, o.id, o.record.CreatedAt, &o.record.Request))
	for i := range o.deltas {
		f.Apply(&o.deltas[i])
	}
	sameBytes := func(a, b events.Event) bool { return bytes.Equal(a.Data, b.Data) }
	if !slices.EqualFunc(f.Take().Events, o.log, sameBytes) || string(f.Verdict().Rule) != o.record.Rule {
		return errUncheckable
	}
	return nil
}
