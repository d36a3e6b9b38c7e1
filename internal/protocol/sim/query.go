package sim

import (
	"errors"
	"slices"
	"time"

	"respool/events"
	"respool/internal/protocol/memstore"
	"respool/internal/protocol/writer"
	"respool/store"
)

var (
	errConnection = errors.New("the connection to Postgres broke")
	errNoBus      = errors.New("NATS does not answer")
)

// startQuery takes a query to the store and its result back, with whatever goes wrong on the way.
func (p *projector) startQuery(query writer.Query, complete func(writer.Result)) {
	e := p.e
	there, back := e.around(e.settings.StoreDelay/2), e.around(e.settings.StoreDelay/2)
	succeed := func(result writer.Result) { e.afterIn(p.process, back, func() { complete(result) }) }
	fail := func(writer.Result) { succeed(writer.Result{Err: errConnection}) }
	ignore := func(writer.Result) {}

	_, isPing := query.(writer.Ping)
	if isPing || !e.faulty || !e.chance(e.settings.QueryFaults) {
		p.executeAfter(there, query, succeed)
		return
	}
	kind := "a query"
	if _, isCommit := query.(writer.Commit); isCommit {
		kind = "a commit"
	}
	late := e.upTo(pick(e.dice, 100*time.Millisecond, 3*time.Second, longestFault))
	e.disturb(late)
	switch e.IntN(4) {
	case 0:
		e.noteFault(kind+" never arrives", p.name)
		fail(writer.Result{})
	case 1:
		e.noteFault(kind+" loses its reply", p.name)
		p.executeAfter(there, query, fail)
	case 2:
		e.noteFault(kind+" arrives after it was given up", p.name)
		fail(writer.Result{})
		p.executeAfter(late, query, ignore)
	default:
		e.noteFault(kind+" is slow", p.name)
		p.executeAfter(late/2, query, succeed)
	}
}

// executeAfter runs a query whether or not its projector has died since. One
// that has frozen is taken to have done so just before it sent the query.
func (p *projector) executeAfter(delay time.Duration, query writer.Query, done func(writer.Result)) {
	e := p.e
	e.after(delay, func() {
		if p.frozenUntil > e.elapsed {
			p.executeAfter(p.frozenUntil-e.elapsed, query, done)
			return
		}
		done(p.execute(query))
	})
}

func (p *projector) execute(query writer.Query) writer.Result {
	e := p.e
	if _, isPing := query.(writer.Ping); !isPing && !e.reachesStore(p.process) {
		return writer.Result{Err: errConnection}
	}
	commit, isCommit := query.(writer.Commit)
	if isCommit && slices.ContainsFunc(commit.Writes, hasUnstorableToken) {
		return writer.Result{Err: memstore.ErrConstraint}
	}
	result := query.Run(background, writer.Backend{Store: e.store, Bus: p})
	if len(result.LeftOut) > 0 {
		e.report.Activity["loads that left responses out"]++
	}
	if check, isCheck := query.(writer.FindWrites); isCheck {
		e.report.Activity["doubtful writes that had landed"] += len(result.Landed)
		e.report.Activity["doubtful writes that had not landed"] += len(check.Writes) - len(result.Landed)
	}
	if isCommit {
		e.ledger.noteCommit(p, commit.Writes, result.Err)
	}
	return result
}

// AbsentWorkers implements writer.Bus. A frozen worker is present. One that is dead, cut off or on the other side of a split is not.
func (p *projector) AbsentWorkers(names []string) ([]string, error) {
	e := p.e
	if !e.onBus(p.process) {
		return nil, errNoBus
	}
	var absent []string
	for _, name := range names {
		if h := e.hostNamed(name); h != nil && h.showsPresence && e.connected(p.process, h.process) {
			e.report.Activity["silent workers found present"]++
			continue
		}
		e.report.Activity["silent workers found absent"]++
		absent = append(absent, name)
	}
	return absent, nil
}

// Reconnects implements writer.Bus.
func (p *projector) Reconnects() uint64 { return p.reconnects }

func hasUnstorableToken(write store.Write) bool {
	return slices.ContainsFunc(write.Deltas, func(d events.Delta) bool { return d.Text == unstorableToken })
}
