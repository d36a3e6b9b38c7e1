package writer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/memstore"
	"respool/internal/protocol/writer"
	"respool/projector/fold"
	"respool/store"
)

const (
	lease         = 2 * time.Second
	workerTimeout = 10 * time.Second
)

// A bus is what the writer's pings find.
type bus struct {
	err        error
	absent     []string
	reconnects uint64
}

func (b *bus) AbsentWorkers(workers []string) ([]string, error) {
	return slices.DeleteFunc(slices.Clone(workers), func(name string) bool { return !slices.Contains(b.absent, name) }), b.err
}

func (b *bus) Reconnects() uint64 { return b.reconnects }

// A harness drives one writer against the model of the store, and describes its effects as lines.
type harness struct {
	t      *testing.T
	now    time.Time
	store  *memstore.Store
	writer *writer.Writer
	names  map[string]string
	bus    bus
	// lanes have been started, and wait for runLanes.
	lanes []*writer.Lane
	// intercept, unless it is nil, stands between the writer and the store. Calling run reaches the store.
	intercept func(query writer.Query, run func() writer.Result) writer.Result
}

func newHarness(t *testing.T) *harness {
	h := &harness{t: t, now: time.Unix(1_800_000_000, 0), names: map[string]string{}}
	h.store = memstore.New(func() time.Time { return h.now })
	h.replaceWriter(writer.Config{NewestFold: fold.Newest})
	return h
}

// replaceWriter starts a new writer, as after a restart, and returns the lines of its first round.
func (h *harness) replaceWriter(config writer.Config) []string {
	if h.writer != nil {
		h.carryOut(h.writer.Resign())
	}
	config.Name, config.Lease, config.WorkerTimeout, config.QueueTimeout = "p", lease, workerTimeout, time.Minute
	config.WebhookFor = func(string) *string { return nil }
	h.writer = writer.New(config)
	h.writer.Tick()
	return h.work()
}

// accept stores a response that the lines call by this name.
func (h *harness) accept(name string, grace time.Duration) string {
	id := events.ResponseID(int64(len(h.names)), [12]byte{})
	h.names[id] = name
	request := events.Request{Model: "m"}
	require.NoError(h.t, h.store.Accept(h.t.Context(), &store.Accepted{
		ID: id, Tenant: "t", Partition: store.PartitionOf(id), CreatedAt: h.now, Status: events.InProgress, FoldVersion: 1,
		Prompt: &events.Prompt{Request: request}, Grace: grace, Created: fold.New(id, h.now.Unix(), &request).Take().Events[0],
	}))
	return id
}

// running accepts a response, and lets this run claim it.
func (h *harness) running(name string, run uint64) string {
	id := h.accept(name, 0)
	h.frame(claim(id, run))
	h.awaitStarts()
	return id
}

// awaitStarts lets the longest delay of a start pass.
func (h *harness) awaitStarts() []string {
	h.now = h.now.Add(14 * time.Millisecond)
	return h.work()
}

func claim(id string, run uint64) events.RunFrame {
	return deltas(id, run, 0, events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: 1, Run: run}})
}

func deltas(id string, run uint64, from int, list ...events.Delta) events.RunFrame {
	return events.RunFrame{ResponseID: id, Attempt: 1, Run: run, From: from, Deltas: list}
}

func text(s string) events.Delta { return events.Delta{Kind: events.KindText, Text: s} }

var done = events.Delta{Kind: events.KindClose, Text: events.CloseDone}

func (h *harness) frame(runs ...events.RunFrame) []string {
	h.now = h.now.Add(5 * time.Millisecond) // more than the longest gap between commits
	h.writer.Receive(frameOf(runs...))
	return h.work()
}

func frameOf(runs ...events.RunFrame) writer.Message {
	return writer.Message{Frame: &writer.Frame{Runs: runs, MaxReplyBytes: 1000}}
}

// ticks lets time pass, and returns the lines other than the rounds' own queries.
func (h *harness) ticks(span time.Duration) []string {
	var lines []string
	for range span / h.writer.TickInterval() {
		h.now = h.now.Add(h.writer.TickInterval())
		h.writer.Tick()
		for _, line := range h.work() {
			if !slices.Contains([]string{"Ping", "RenewLeases", "LookForPartition", "Sweep"}, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func (h *harness) work() []string {
	var lines []string
	for {
		dueAt, hasWork := h.writer.NextAt()
		if !hasWork || dueAt.After(h.now) {
			return lines
		}
		lines = append(lines, h.carryOut(h.writer.Next(h.now))...)
	}
}

func (h *harness) carryOut(effects writer.Effects) []string { return h.carryOutFor(h.writer, effects) }

// A machine is a writer or a lane.
type machine interface {
	Complete(now time.Time, result writer.Result) writer.Effects
}

func (h *harness) carryOutFor(m machine, effects writer.Effects) []string {
	lines := h.describe(effects)
	h.lanes = append(h.lanes, effects.Lanes...)
	if effects.Query == nil {
		return lines
	}
	run := func() writer.Result {
		return effects.Query.Run(h.t.Context(), writer.Backend{Store: h.store, Bus: &h.bus})
	}
	var result writer.Result
	if h.intercept != nil {
		result = h.intercept(effects.Query, run)
	} else {
		result = run()
	}
	return append(lines, h.carryOutFor(m, m.Complete(h.now, result))...)
}

func (h *harness) describe(effects writer.Effects) []string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if effects.LeasesChanged {
		add("holds %d", len(h.writer.Held()))
	}
	for _, c := range effects.Committed {
		if c.Ending != nil {
			add("%s is %s", h.names[c.ID], c.Ending.Status)
		} else if c.EventCount > 0 {
			add("publish %s", h.names[c.ID])
		}
	}
	for _, reply := range effects.Replies {
		if len(reply.Acks) == 0 {
			add("empty reply")
		}
		for _, ack := range reply.Acks {
			lines = append(lines, describeAck(ack))
		}
	}
	for _, retry := range effects.Retries {
		add("attempt %d of %s", retry.Attempt, h.names[retry.ID])
	}
	for _, salvage := range effects.Salvaged {
		add("salvage %s", h.names[salvage.ID])
	}
	for _, warning := range effects.Warnings {
		add("warn: %s", warning.What)
	}
	for range effects.Lanes {
		add("lane")
	}
	if effects.Query != nil {
		line := strings.TrimPrefix(fmt.Sprintf("%T", effects.Query), "writer.")
		commit, _ := effects.Query.(writer.Commit)
		for _, write := range commit.Writes {
			line += " " + h.names[write.ID]
		}
		lines = append(lines, line)
	}
	return lines
}

func describeAck(ack events.Ack) string {
	switch {
	case ack.Prompt != nil:
		return fmt.Sprintf("grant run %d", ack.Run)
	case ack.Stop:
		return fmt.Sprintf("stop run %d", ack.Run)
	}
	return fmt.Sprintf("ack run %d to %d", ack.Run, ack.Next)
}

// storedText joins the text deltas of a log.
func (h *harness) storedText(id string) string {
	records, err := h.store.Records(h.t.Context(), store.Filter{IDs: []string{id}})
	require.NoError(h.t, err)
	var joined strings.Builder
	for _, row := range records[0].Log {
		for _, delta := range row.Deltas {
			if delta.Kind == events.KindText {
				joined.WriteString(delta.Text)
			}
		}
	}
	return joined.String()
}

func (h *harness) expect(got []string, want ...string) {
	h.t.Helper()
	require.Equal(h.t, strings.Join(want, "\n"), strings.Join(got, "\n"))
}
