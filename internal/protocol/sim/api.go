package sim

import (
	"encoding/binary"
	"slices"
	"time"

	"respool/events"
	"respool/internal/protocol/dispatcher"
	"respool/internal/protocol/writer"
	"respool/internal/schedule"
	"respool/projector/fold"
	"respool/store"
)

const (
	// readerGrace is how long a foreground response may go without a reader.
	readerGrace = 3 * time.Second
	// crashingRequests is the most requests in an episode that crash engines.
	crashingRequests = 2
)

// question is the input of every tool loop.
var question = events.Item{Type: events.Message, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: "High tide?"}}}

// An api stands for the API role and its clients: it accepts responses, reads them and cancels some.
type api struct {
	*process
	e        *episode
	toArrive int
	// crashing counts the requests so far that crash engines.
	crashing int
	// reading has the foreground responses that have a reader.
	reading []*response
}

func newAPI(e *episode) *api {
	a := &api{process: e.newProcess("api"), e: e}
	e.every(a.process, events.NoticeEvery, a.reportReaders)
	return a
}

// expect makes this many responses arrive.
func (a *api) expect(responses int) {
	a.toArrive = responses
	a.awaitArrival()
}

func (a *api) awaitArrival() {
	if a.toArrive == 0 {
		return
	}
	a.e.after(a.e.around(a.e.settings.ArrivalGap), func() {
		// The API refuses a request while it lacks Postgres or NATS, and the client tries again.
		if a.e.reachesStore(a.process) && a.e.onBus(a.process) {
			a.toArrive--
			a.accept()
		}
		a.awaitArrival()
	})
}

func (a *api) accept() {
	e := a.e
	var random [12]byte
	binary.BigEndian.PutUint64(random[:], e.Uint64())
	id := events.ResponseID(e.now().UnixMilli(), random)
	r := &response{id: id, acceptedAt: e.elapsed, calm: !e.faulty}
	r.drawPlan(e.dice, e.settings.Loops)
	if e.chance(20) || r.calm && e.chance(200) {
		// Only heartbeats and notices keep such a response from being taken for lost, or for unread.
		r.prefill = 2*max(e.settings.WorkerTimeout, readerGrace) + time.Second
	}
	if e.faulty && r.loop == nil && a.crashing < crashingRequests && e.chance(3) {
		a.crashing++
		r.crashesEngines = true
	}
	r.tenant = pick(e.dice, "a", "a", "b", "c")
	r.class = pick(e.dice, schedule.Priority, schedule.Interactive, schedule.Interactive, schedule.Background, schedule.Flex)
	isUrgent := r.class == schedule.Priority || r.class == schedule.Interactive
	// Of so few prompts, many are warm somewhere.
	demand := schedule.Demand{Class: r.class, PromptTokens: 10, Prefixes: []schedule.Prefix{{Hash: e.Uint64N(300), Tokens: 10}}}
	request := events.Request{
		Model: modelName, Store: true, Background: !isUrgent, MaxOutputTokens: r.script.budget,
		Tools: []events.Tool{{Type: events.ToolFunction, Name: toolName}},
	}
	prompt := &events.Prompt{Unstreamed: !request.Background && e.chance(300)}
	if r.loop != nil {
		r.loop.describe(&request)
		prompt.Items = []events.Item{question}
		e.report.Activity["responses that are tool loops"]++
	}
	prompt.Request = request
	f := must(fold.NewVersion(r.foldVersion, id, e.now().Unix(), &request))
	demand.HasSteps, demand.BeginsWithTools = request.HasSteps(), f.State().ForExecutor
	accepted := &store.Accepted{
		ID: id, Tenant: r.tenant, Demand: demand, Partition: store.PartitionOf(id), CreatedAt: e.now(), Status: f.State().Status,
		FoldVersion: r.foldVersion, Prompt: prompt, Created: f.Take().Events[0], Resume: f.Resume(),
	}
	if !request.Background {
		accepted.Grace = readerGrace
		a.read(r)
	}
	must(0, e.store.Accept(background, accepted))
	e.ledger.noteAccepted(r)
	job := events.Job{ResponseID: id, Attempt: 1, Partition: accepted.Partition, Model: modelName, Background: request.Background}
	ticket := &schedule.Ticket{Job: job, Tenant: r.tenant, AcceptedAt: e.now(), Demand: demand}
	e.sendToDispatcher(a.process, dispatcher.Message{Ticket: ticket})
	if e.chance(50) || r.loop != nil && e.chance(100) {
		// The delay is about the response's length, so that some cancels race an ending.
		e.after(e.around(time.Duration(r.steps())*(10*e.settings.TokenGap+4*e.settings.StoreDelay)), func() { a.cancel(r) })
	}
}

// drawPlan decides what the engines will say. Of a thousand responses, this many are tool loops.
func (r *response) drawPlan(d dice, loops int) {
	if d.chance(loops) {
		r.loop = drawLoop(d)
		r.script, r.foldVersion = r.loop.last().script, currentRelease
		return
	}
	r.script, r.foldVersion = newScript(d, ""), pick(d, currentRelease, currentRelease, currentRelease, tooOldRelease)
	r.script.addReply(d)
}

func (a *api) read(r *response) {
	a.reading = append(a.reading, r)
	if a.e.chance(50) || r.prefill > 0 && a.e.chance(300) {
		a.e.after(a.e.upTo(time.Second), func() { r.readerLeft, r.readerLeftAt = true, a.e.elapsed })
	}
}

func (a *api) reportReaders() {
	a.reading = slices.DeleteFunc(a.reading, func(r *response) bool { return r.ended || r.readerLeft })
	var attached [store.Partitions][]string
	for _, r := range a.reading {
		partition := store.PartitionOf(r.id)
		attached[partition] = append(attached[partition], r.id)
	}
	for partition, ids := range attached {
		if ids != nil {
			a.notify(partition, &events.Notice{Attached: ids})
		}
	}
}

func (a *api) cancel(r *response) {
	if !a.e.reachesStore(a.process) {
		return
	}
	r.cancelOrdered = must(a.e.store.OrderCancel(background, r.tenant, r.id, events.CancelRequested))
	if r.cancelOrdered {
		a.notify(store.PartitionOf(r.id), &events.Notice{Cancelled: []string{r.id}, Reason: events.CancelRequested})
	}
}

func (a *api) notify(partition int, notice *events.Notice) {
	a.e.sendToPartition(a.process, partition, func(p *projector) { p.receive(writer.Message{Notice: notice}) })
	if notice.Cancelled != nil {
		a.e.sendToDispatcher(a.process, dispatcher.Message{Notice: notice})
	}
}
