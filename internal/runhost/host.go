// Package runhost is what a worker and an executor have in common: the shell of the state machines slots and uplink.
// It receives the dispatcher's orders, sends reports and frames, and drains. It does not know what a run does.
package runhost

import (
	"context"
	"sync"
	"time"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/protocol/slots"
	"respool/internal/schedule"
	"respool/internal/wait"
)

// flushTimeout is how long a stopping host waits for its last frames to be committed.
const flushTimeout = 3 * time.Second

// Config is what a Host needs.
type Config struct {
	Name string
	Bus  *bus.Bus
	// State is the host's from now on, and is reached only through Update and View.
	State *slots.State
	// DrainTimeout is how long runs may go on after the host has stopped taking work.
	DrainTimeout time.Duration
	// Obey carries out the dispatcher's orders. The runs that it starts must stop when running ends.
	Obey func(running context.Context, orders *schedule.Orders)
	// AfterReport, if it is set, is called after each report, always on the same goroutine.
	AfterReport func()
}

// A Host gives a slots.State a lock and a clock, and gives each run a link to its projector.
type Host struct {
	config Config
	// mayReport tells the reporting goroutine that there may be a report to send.
	mayReport wait.Signal
	// executing counts the runs whose last deltas no projector has committed. They may have freed their slots.
	executing sync.WaitGroup

	stateLock sync.Mutex

	linksLock sync.Mutex
	// links are by partition.
	links map[int]*link
}

// New returns a host that does nothing until Serve.
func New(config Config) *Host {
	return &Host{config: config, mayReport: wait.NewSignal(), links: map[int]*link{}}
}

// Serve takes orders and sends reports while work runs, and then drains. Work must call StopTaking before it returns.
// Its context is the one that Obey gets.
func (h *Host) Serve(work func(running context.Context)) {
	// This outlasts every run, because a projector takes a silent worker that is not present for dead.
	presence := h.config.Bus.ShowPresence(h.config.Name)
	defer presence.Cancel()

	running, stopRuns := context.WithCancel(context.Background())
	defer stopRuns()
	// Orders and reports go on while the host drains. The first report must find it listening.
	orders := h.config.Bus.ServeOrders(h.config.Name, func(orders *schedule.Orders) { h.config.Obey(running, orders) })
	defer orders.Cancel()
	reporting, stopReporting := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	reporter.Go(func() { h.report(reporting) })

	work(running)
	h.drain(stopRuns)
	stopReporting()
	reporter.Wait()
}

// StopTaking declines all further work.
func (h *Host) StopTaking() { h.Update(func(state *slots.State, _ time.Time) { state.Stop() }) }

// View calls read under the state's lock.
func (h *Host) View(read func(state *slots.State, now time.Time)) {
	h.stateLock.Lock()
	defer h.stateLock.Unlock()
	read(h.config.State, time.Now())
}

// Update changes the state under its lock, and has the change reported.
func (h *Host) Update(change func(state *slots.State, now time.Time)) {
	h.View(change)
	h.mayReport.Notify()
}

// Execute starts the goroutine of a run, which a drain waits for. It is called inside the Update
// that gave the run its slot, so that no run can start unseen once StopTaking has returned.
func (h *Host) Execute(execute func()) { h.executing.Go(execute) }

// Open returns a new run of a job. It opens the link to the job's projector on first use.
func (h *Host) Open(job events.Job) *Run {
	h.linksLock.Lock()
	defer h.linksLock.Unlock()
	if h.links[job.Partition] == nil {
		h.links[job.Partition] = openLink(h.config.Bus, job.Partition)
	}
	return h.links[job.Partition].open(job)
}

// Lag is the longest that any run has waited for a projector's reply.
func (h *Host) Lag() (lag time.Duration) {
	h.linksLock.Lock()
	defer h.linksLock.Unlock()
	for _, l := range h.links {
		lag = max(lag, l.lag())
	}
	return lag
}

// report sends reports until ctx ends, and then the last one.
func (h *Host) report(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
		case <-h.mayReport:
		case <-timer.C:
		}
		isLast := ctx.Err() != nil
		timer.Reset(h.sendDueReport())
		if isLast {
			return
		}
	}
}

func (h *Host) sendDueReport() (untilNext time.Duration) {
	var report *schedule.Report
	h.View(func(state *slots.State, now time.Time) {
		report = state.NextReport(now)
		untilNext = state.WakeAt(now).Sub(now)
	})
	if report == nil {
		return untilNext
	}
	h.config.Bus.SendReport(report)
	if h.config.AfterReport != nil {
		h.config.AfterReport()
	}
	return untilNext
}

// drain lets the runs finish, and stops those that outlast DrainTimeout.
func (h *Host) drain(stopRuns context.CancelFunc) {
	idle := make(chan struct{})
	go func() {
		h.executing.Wait()
		close(idle)
	}()
	awaitIdle := func(timeout time.Duration) {
		select {
		case <-idle:
		case <-time.After(timeout):
		}
	}
	awaitIdle(h.config.DrainTimeout)
	stopRuns()
	awaitIdle(flushTimeout)

	// Closing the links stops the runs whose last frames no projector has answered.
	h.linksLock.Lock()
	for _, l := range h.links {
		l.close()
	}
	h.linksLock.Unlock()
	<-idle
}
