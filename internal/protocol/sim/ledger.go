package sim

import (
	"errors"
	"time"

	"respool/events"
	"respool/internal/protocol/writer"
	"respool/internal/schedule"
	"respool/store"
)

// The promises that an episode can find broken.
var (
	errNotStored   = errors.New("seen, but not stored")
	errEarlyAck    = errors.New("acknowledged, but not stored")
	errOwnerStops  = errors.New("a run that owns its attempt was told to stop")
	errTooOld      = errors.New("written by a projector that is too old")
	errTooSoon     = errors.New("a request came before its engine's Retry-After")
	errWrongPause  = errors.New("a pause was ordered for work that may not be paused")
	errStuck       = errors.New("stuck")
	errBrokenLog   = errors.New("the log is not whole")
	errWrongText   = errors.New("text is lost or repeated")
	errMisreported = errors.New("misreported")
	errUncheckable = errors.New("the stored deltas do not give the stored events")
	errUnintended  = errors.New("a call was made without a committed intent")
	errCalledAgain = errors.New("a call was made again")
	errSaysTooMuch = errors.New("a call's item says more than is known")
	errWrongPrompt = errors.New("a prompt is not the output so far")
)

// A ledger sees every commit as it lands and every message as it is sent. It
// checks at once what a process may say only after a commit.
type ledger struct {
	e         *episode
	responses map[string]*response
	inOrder   []*response
	// unfinished counts the accepted responses that have not ended.
	unfinished int
	runs       map[uint64]*runRecord
	frames     map[string]frameAddress
}

// A response is what the simulator knows of an accepted one, apart from the store.
type response struct {
	id     string
	tenant string
	class  schedule.Class
	// script is its only generation, or the last turn of its loop. loop is nil unless it calls MCP tools.
	script      *script
	loop        *loop
	foldVersion int
	acceptedAt  time.Duration
	// prefill is how long its engine is silent before the first token.
	prefill time.Duration
	// calm says that it arrived after the fleet had recovered, and disturbed that a fault overlapped its life.
	calm, disturbed bool
	// troubled says that an engine failed it or turned it away, or that one of its calls went wrong.
	troubled bool
	// crashesEngines marks a request that crashes whichever engine takes it, and crashes counts how often it has.
	crashesEngines  bool
	crashes, pauses int
	cancelOrdered   bool
	readerLeft      bool
	readerLeftAt    time.Duration

	// These follow the commits that have landed.
	owner        *runRecord
	storedEvents int
	ended        bool
	endedAt      time.Duration

	// published is what a client that followed the response live has seen.
	published [][]byte
}

// currentScript returns that of the generation which follows the commits so far.
func (r *response) currentScript() *script {
	if r.loop == nil {
		return r.script
	}
	return r.loop.current().script
}

// steps is how many attempts the response takes if nothing goes wrong.
func (r *response) steps() int {
	if r.loop == nil {
		return 1
	}
	return r.loop.steps()
}

type runRecord struct {
	run      *run
	response *response
	// stored is how many of its deltas are committed.
	stored int
}

func newLedger(e *episode) *ledger {
	return &ledger{e: e, responses: map[string]*response{}, runs: map[uint64]*runRecord{}, frames: map[string]frameAddress{}}
}

func (l *ledger) noteAccepted(r *response) {
	l.responses[r.id] = r
	l.inOrder = append(l.inOrder, r)
	l.unfinished++
}

func (l *ledger) noteRun(r *run) {
	l.runs[r.id] = &runRecord{run: r, response: r.response}
}

func (l *ledger) noteCommit(p *projector, writes []store.Write, err error) {
	activity := l.e.report.Activity
	for i := range writes {
		if p.newestFold < l.responses[writes[i].ID].foldVersion {
			l.e.fail(errTooOld, "%s tried to write %s", p.name, writes[i].ID)
		}
	}
	_, lostToCancel := errors.AsType[*store.Overtaken](err)
	switch {
	case lostToCancel:
		activity["commits that lost to a cancel"]++
	case errors.Is(err, store.ErrFenced):
		activity["commits that the fence refused"]++
	case err != nil:
		activity["commits that a constraint refused"]++
	default:
		activity["commits"]++
		for i := range writes {
			l.noteWrite(p, &writes[i])
		}
	}
}

func (l *ledger) noteWrite(p *projector, w *store.Write) {
	l.e.record("%s commits %s: %d deltas from %d, %d events from %d",
		p.name, w.ID, len(w.Deltas), w.FirstDelta, w.EventCount, w.FirstSequence)
	l.e.history.Write(w.Events)
	r := l.responses[w.ID]
	r.storedEvents = w.FirstSequence + w.EventCount
	for i := range w.Deltas {
		switch delta := &w.Deltas[i]; delta.Kind {
		case events.KindClock, events.KindCancel, events.KindLost, events.KindAbandon:
			// The projector's own deltas belong to no run.
		case events.KindStart:
			r.owner = l.runs[delta.Start.Run]
			r.owner.stored++
		default:
			if r.owner != nil {
				r.owner.stored++
			}
			if delta.RunsOn {
				l.e.report.Activity["deltas merged into the next one's event"]++
			}
		}
	}
	if r.loop != nil {
		r.loop.noteWrite(w)
	}
	if w.End != nil || w.Attempt != nil && !w.Attempt.Running {
		r.owner = nil
	}
	if w.End != nil && !r.ended {
		r.ended, r.endedAt = true, l.e.elapsed
		r.disturbed = r.disturbed || l.e.disturbedUntil >= r.acceptedAt
		l.unfinished--
	}
}

func (l *ledger) notePublished(c *writer.Committed) {
	r := l.responses[c.ID]
	if c.NextSequence > r.storedEvents && c.EventCount > 0 {
		l.e.fail(errNotStored, "%s has %d events, and event %d was published", r.id, r.storedEvents, c.NextSequence-1)
	}
	r.published = append(r.published, c.Events)
}

func (l *ledger) noteReply(p *projector, acks []events.Ack) {
	for _, ack := range acks {
		record := l.runs[ack.Run]
		if ack.Next > record.stored {
			l.e.fail(errEarlyAck, "%s acknowledged %d deltas of a run of %s, and %d are stored", p.name, ack.Next, record.response.id, record.stored)
		}
		// A projector that is too old turns claims away, and cannot know that its successor has just granted one.
		if ack.Stop && record.response.owner == record && p.newestFold >= record.response.foldVersion {
			l.e.fail(errOwnerStops, "%s stopped the run of %s", p.name, record.response.id)
		}
	}
}
