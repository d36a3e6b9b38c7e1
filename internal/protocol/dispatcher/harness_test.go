package dispatcher_test

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/dispatcher"
	"respool/internal/schedule"
	"respool/store"
)

// A fleet is a dispatcher with one obedient worker for each engine, and a table of tickets for a store.
// A response's id is the name that its test gives it.
type fleet struct {
	testing.TB
	*dispatcher.Dispatcher
	now     time.Time
	engines []*engine

	tickets  map[string]*schedule.Ticket
	settings store.DispatchSettings
	storeErr error
	// rowsRead counts what the store has returned.
	rowsRead int

	// unpausable are the responses whose runs refuse a pause.
	unpausable map[string]bool
	// orders has a line for each order since the last call of expect.
	orders         []string
	lastAssignment schedule.Assignment
}

type engine struct {
	schedule.Engine
	runs    []schedule.Run
	reports uint64
	// silent makes the worker send nothing, and deaf makes it ignore orders.
	silent, deaf bool
}

var scripted = schedule.Model{Model: events.Model{Name: "m", Engine: "scripted"}}

// newFleet has a proven engine, named a, b and so on, for each number of slots.
func newFleet(t testing.TB, slots ...int) *fleet {
	f := &fleet{
		TB: t, now: time.Unix(1_800_000_000, 0), tickets: map[string]*schedule.Ticket{}, unpausable: map[string]bool{},
		settings: store.DispatchSettings{Dispatcher: "p"},
	}
	for i, count := range slots {
		f.engines = append(f.engines, &engine{Engine: schedule.Engine{
			ID: string(rune('a' + i)), Health: schedule.Up, Proven: true, Slots: count, Models: []schedule.Model{scripted},
		}})
	}
	f.restart()
	return f
}

// restart replaces the dispatcher with one that knows nothing, and lets it settle.
func (f *fleet) restart() {
	f.Dispatcher = dispatcher.New(dispatcher.Config{Name: "p"})
	f.step()
	f.elapse(time.Second)
}

func (f *fleet) engine(id string) *engine { return f.engines[id[0]-'a'] }

// change changes an engine, and reports it.
func (f *fleet) change(id string, change func(*engine)) {
	change(f.engine(id))
	f.report(f.engine(id))
	f.step()
}

// report sends a full report, with some more runs.
func (f *fleet) report(e *engine, more ...schedule.Run) {
	if e.silent {
		return
	}
	e.reports++
	report := schedule.Report{
		Worker: e.ID, Number: e.reports, Full: true, Engines: []schedule.Engine{e.Engine}, Runs: slices.Concat(e.runs, more),
	}
	for _, message := range report.Messages() {
		f.Receive(f.now, dispatcher.Message{Report: message})
	}
}

func (f *fleet) elapse(d time.Duration) {
	const tick = 100 * time.Millisecond
	for range d / tick {
		f.now = f.now.Add(tick)
		for _, e := range f.engines {
			f.report(e)
		}
		f.step()
	}
}

// step carries out effects until there are none.
func (f *fleet) step() {
	for {
		effects := f.Next(f.now)
		for _, orders := range effects.Orders {
			f.obey(f.engine(orders.Worker), orders.Orders)
		}
		if effects.Query != nil {
			f.Complete(f.now, effects.Query.Run(context.Background(), f))
		}
		if effects.Orders == nil && effects.Query == nil {
			return
		}
	}
}

func (f *fleet) obey(e *engine, orders schedule.Orders) {
	for _, assignment := range orders.Assign {
		id := assignment.Job.ResponseID
		f.orders, f.lastAssignment = append(f.orders, id+" on "+e.ID), assignment
		switch {
		case e.silent || e.deaf:
		case len(e.runs) >= e.Slots:
			f.report(e, schedule.Run{Key: schedule.KeyOf(&assignment.Job), Stage: schedule.Declined})
		default:
			e.runs = append(e.runs, schedule.Run{Key: schedule.KeyOf(&assignment.Job), Stage: schedule.Starting})
			f.tickets[id].Running = true
		}
	}
	for _, key := range orders.Pause {
		f.orders = append(f.orders, "pause "+key.ResponseID)
		switch {
		case e.deaf:
		case f.unpausable[key.ResponseID]:
			f.report(e, schedule.Run{Key: key, Stage: schedule.Generating, CannotPause: true})
		default:
			f.endAttempt(key.ResponseID, schedule.Retry{Yielded: true})
		}
	}
}

// expect checks the orders since its last call.
func (f *fleet) expect(orders ...string) {
	f.Helper()
	require.Equal(f, orders, f.orders)
	f.orders = nil
}

type option func(*schedule.Ticket)

func class(c schedule.Class) option {
	return func(t *schedule.Ticket) {
		t.Demand.Class, t.Background = c, c == schedule.Background || c == schedule.Flex
	}
}

var priority, background, flex = class(schedule.Priority), class(schedule.Background), class(schedule.Flex)

func tenant(name string) option { return func(t *schedule.Ticket) { t.Tenant = name } }

// prompt has a prefix at the end of each part, which has as many tokens as bytes.
func prompt(parts ...string) option {
	return func(t *schedule.Ticket) {
		hash := fnv.New64a()
		for _, part := range parts {
			hash.Write([]byte(part))
			t.Demand.PromptTokens += len(part)
			t.Demand.Prefixes = append(t.Demand.Prefixes, schedule.Prefix{Hash: hash.Sum64(), Tokens: t.Demand.PromptTokens})
		}
	}
}

// store makes a response wait without a word to the dispatcher.
func (f *fleet) store(id string, options ...option) *schedule.Ticket {
	f.now = f.now.Add(time.Nanosecond)
	ticket := &schedule.Ticket{Job: events.Job{ResponseID: id, Attempt: 1, Model: "m"}, Tenant: "t", AcceptedAt: f.now}
	for _, set := range options {
		set(ticket)
	}
	f.tickets[id] = ticket
	return ticket
}

func (f *fleet) create(id string, options ...option) {
	f.Receive(f.now, dispatcher.Message{Ticket: new(*f.store(id, options...))})
	f.step()
}

func (f *fleet) createMany(prefix string, count int, options ...option) {
	for i := range count {
		f.create(fmt.Sprint(prefix, i), options...)
	}
}

func (f *fleet) runOf(id string) (*engine, int) {
	for _, e := range f.engines {
		if i := slices.IndexFunc(e.runs, func(r schedule.Run) bool { return r.ResponseID == id }); i >= 0 {
			return e, i
		}
	}
	f.Fatalf("%s is not running", id)
	return nil, 0
}

func (f *fleet) generate(id string) {
	e, i := f.runOf(id)
	e.runs[i].Stage = schedule.Generating
	e.runs[i].OutputTokens++
	f.report(e)
	f.step()
}

func (f *fleet) freeSlot(id string, tokens int) {
	e, i := f.runOf(id)
	ended := e.runs[i]
	ended.Stage = schedule.Ended
	ended.OutputTokens += tokens
	e.runs = slices.Delete(e.runs, i, i+1)
	f.report(e, ended)
}

func (f *fleet) finish(id string, tokens int) {
	delete(f.tickets, id)
	f.freeSlot(id, tokens)
	f.step()
}

func (f *fleet) endAttempt(id string, retry schedule.Retry) {
	f.freeSlot(id, 0)
	ticket := f.tickets[id]
	ticket.Attempt++
	ticket.Running, ticket.Retry = false, retry
	f.Receive(f.now, dispatcher.Message{Recheck: []string{id}})
}

// interrupted makes a ticket that of a second attempt.
func interrupted(retry schedule.Retry) option {
	return func(t *schedule.Ticket) { t.Attempt, t.Retry = 2, retry }
}

// drain finishes the runs of engine a one by one, and returns their ids.
func (f *fleet) drain() string {
	var ids []string
	for e := f.engine("a"); len(e.runs) > 0; {
		ids = append(ids, e.runs[0].ResponseID)
		f.finish(e.runs[0].ResponseID, 1)
	}
	f.orders = nil
	return strings.Join(ids, " ")
}

func (f *fleet) DispatchSettings(context.Context) (store.DispatchSettings, error) {
	return f.settings, f.storeErr
}

func waitedLonger(a, b store.Waiting) int {
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ResponseID, b.ResponseID))
}

func (f *fleet) waiting() (rows []store.Waiting) {
	for t := range maps.Values(f.tickets) {
		if !t.Running {
			rows = append(rows, store.Waiting{Since: t.AcceptedAt, ResponseID: t.ResponseID, Attempt: t.Attempt})
		}
	}
	slices.SortFunc(rows, waitedLonger)
	return rows
}

func (f *fleet) read(rows []store.Waiting, limit int) ([]store.Waiting, error) {
	rows = rows[:min(limit, len(rows))]
	f.rowsRead += len(rows)
	return rows, f.storeErr
}

func (f *fleet) WaitingAfter(_ context.Context, after store.Waiting, limit int) ([]store.Waiting, error) {
	return f.read(slices.DeleteFunc(f.waiting(), func(row store.Waiting) bool { return waitedLonger(row, after) <= 0 }), limit)
}

func (f *fleet) NewestWaiting(_ context.Context, limit int) ([]store.Waiting, error) {
	rows := f.waiting()
	slices.Reverse(rows)
	return f.read(rows, limit)
}

func (f *fleet) Tickets(_ context.Context, ids []string) (tickets []schedule.Ticket, err error) {
	for _, id := range ids {
		if ticket := f.tickets[id]; ticket != nil {
			tickets = append(tickets, *ticket)
			f.rowsRead++
		}
	}
	return tickets, f.storeErr
}
