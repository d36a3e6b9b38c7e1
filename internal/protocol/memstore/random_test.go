package memstore_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/store"
)

// TestRandomOperationsHaveTheSameResults finds differences that the written contract does not name.
func TestRandomOperationsHaveTheSameResults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		model, postgres := playRandomly(newModel(t), seed), playRandomly(newPostgres(t), seed)
		require.Len(t, model, len(postgres))
		for i := range postgres {
			require.Equal(t, postgres[i], model[i], "seed %d, operation %d", seed, i)
		}
	}
}

// A player makes random calls, as several projectors and an API would.
type player struct {
	*subject
	*rand.Rand
	drafts []*draft
	epochs [store.Partitions]int64
	// refused are writes that the store did not take. They are tried again later, when they may be out of date.
	refused []store.Write
}

// playRandomly returns a line for the result of each operation, and for each response as it is left.
func playRandomly(s *subject, seed uint64) []string {
	p := &player{subject: s, Rand: rand.New(rand.NewPCG(seed, 0))}
	operations := []func() string{p.acceptOne, p.changeLeases, p.commitOne, p.commitOne, p.commitOne, p.commitAgain, p.read, p.letTimePass}
	results := []string{p.acceptOne()}
	for range 300 {
		results = append(results, operations[p.IntN(len(operations))]())
	}
	for _, d := range p.drafts {
		if got := s.stored(d.id); !got.Live {
			results = append(results, fmt.Sprint(got.Status, got.Rule, got.Response, got.Items, len(got.Deltas), len(got.Events)))
		}
	}
	return results
}

func (p *player) anyDraft() *draft { return p.drafts[p.IntN(len(p.drafts))] }

func (p *player) acceptOne() string {
	var d *draft
	if p.IntN(4) == 0 {
		d = p.acceptLoop(len(p.drafts))
	} else {
		d = p.accept(len(p.drafts), 1+p.IntN(5)/4, time.Duration(p.IntN(2))*time.Second)
	}
	if p.IntN(2) == 0 {
		d.short = nil
	}
	p.drafts = append(p.drafts, d)
	return "accept"
}

func (p *player) changeLeases() string {
	number := p.IntN(3)
	owner := fmt.Sprint("projector", number)
	var leases []store.Lease
	switch p.IntN(7) {
	case 0:
		require.NoError(p.t, p.ReleaseLeases(p.t.Context(), owner))
	case 1:
		advanced, err := p.AdvanceEpochs(p.t.Context(), owner)
		require.NoError(p.t, err)
		leases = byPartition(advanced)
	case 2:
		require.NoError(p.t, p.KeepAlive(p.t.Context(), owner, lease))
	default:
		leases = p.renew(owner, 1+number/2)
	}
	for _, lease := range leases {
		p.epochs[lease.Partition] = lease.Epoch
	}
	return fmt.Sprint(owner, leases, p.hasFreePartition())
}

func (p *player) commitOne() string {
	d := p.anyDraft()
	behind := slices.ContainsFunc(p.refused, func(w store.Write) bool { return w.ID == d.id })
	state := d.fold.State()
	if state.Status.Ended() || behind {
		return "nothing to write"
	}
	next := start(state.Attempt)
	next.Start.IsExecutor = state.ForExecutor
	if state.Running {
		next = []events.Delta{text, text, done, lost, released, cancel}[p.IntN(6)]
	}
	return p.try(d.write(p.epochs[d.partition], next))
}

func (p *player) commitAgain() string {
	if len(p.refused) == 0 {
		return "nothing to write"
	}
	w := p.refused[0]
	p.refused = p.refused[1:]
	w.Lease.Epoch = p.epochs[w.Lease.Partition]
	return p.try(w)
}

// try commits a write, and once more if it lands, as a writer that lost the reply might.
func (p *player) try(w store.Write) string {
	err := p.commit(w)
	if err != nil {
		p.refused = append(p.refused, w)
		return describe(err)
	}
	return "committed, and then " + describe(p.commit(w))
}

func describe(err error) string {
	if store.IsBadData(err) {
		return "bad data"
	}
	if overtaken, ok := errors.AsType[*store.Overtaken](err); ok {
		return fmt.Sprint("overtaken ", overtaken.IDs)
	}
	return fmt.Sprint(err)
}

func (p *player) read() string {
	d := p.anyDraft()
	switch p.IntN(5) {
	case 0:
		ordered, err := p.OrderCancel(p.t.Context(), "t", d.id, "why")
		return fmt.Sprint("cancel ", ordered, err)
	case 1:
		sealed, err := p.Seal(p.t.Context(), allPartitions[:8], 100)
		return fmt.Sprint("seal ", sealed, err)
	case 2:
		return fmt.Sprint("concerns ", p.concerns(allPartitions, 90*time.Minute))
	}
	work, err := p.ToolWork(p.t.Context(), d.id, 1+p.IntN(2))
	return fmt.Sprintf("load %s, tool work %s %v", events.JSON(p.load(d.id, 1000)), events.JSON(work), err)
}

// letTimePass moves by a step of which no multiple is near a lease or a timeout.
func (p *player) letTimePass() string {
	p.elapse(25 * time.Minute)
	return fmt.Sprint("tickets ", p.tickets(p.anyDraft().id, p.anyDraft().id))
}
