package sim

import "time"

// A fault strikes one of the fleet's processes or connections, for the time given.
type fault struct {
	name   string
	inject func(e *episode, lasts time.Duration) (target string)
}

var faults = []fault{
	{"a projector crashes", crashProjector},
	{"a projector is restarted in good order", restartProjector},
	{"a projector is replaced by one too old for the responses", downgradeProjector},
	{"a worker crashes", crashWorker},
	{"a worker is restarted in good order", restartWorker},
	{"a projector freezes", func(e *episode, lasts time.Duration) string {
		p := pick(e.dice, e.projectors...)
		p.frozenUntil = e.elapsed + lasts
		return p.name
	}},
	{"a worker freezes", func(e *episode, lasts time.Duration) string {
		w := pick(e.dice, e.workers...)
		w.frozenUntil = e.elapsed + lasts
		return w.name
	}},
	{"a process loses NATS", func(e *episode, lasts time.Duration) string {
		p := pick(e.dice, e.processes()...)
		e.cutOff(p, lasts)
		return p.name
	}},
	{"the network splits", func(e *episode, lasts time.Duration) (names string) {
		for _, p := range e.processes() {
			if e.chance(500) {
				p.splitOffUntil = e.elapsed + lasts
				names += p.name + " "
			}
		}
		return names
	}},
	{"a projector loses Postgres", func(e *episode, lasts time.Duration) string {
		p := pick(e.dice, e.projectors...)
		p.withoutStoreUntil = e.elapsed + lasts
		return p.name
	}},
	{"Postgres is down", func(e *episode, lasts time.Duration) string {
		e.storeDownUntil = e.elapsed + lasts
		return ""
	}},
	{"an engine crashes", func(e *episode, lasts time.Duration) string {
		w := pick(e.dice, e.workers...)
		w.crashEngine(lasts)
		return w.name
	}},
}

// executorFaults have a schedule of their own, so that they make no other fault rarer.
var executorFaults = []fault{
	{"an executor crashes", crashExecutor},
	{"an executor is restarted in good order", restartExecutor},
	{"an executor freezes", func(e *episode, lasts time.Duration) string {
		x := pick(e.dice, e.executors...)
		x.frozenUntil = e.elapsed + lasts
		return x.name
	}},
	{"an executor loses Postgres", func(e *episode, lasts time.Duration) string {
		x := pick(e.dice, e.executors...)
		x.withoutStoreUntil = e.elapsed + lasts
		return x.name
	}},
}

// engineFaults leave a capable engine in the fleet, and so excuse no failure.
var engineFaults = []fault{
	{"an engine is sick", sickenEngine},
	{"an engine is busy", overloadEngine},
}

func (e *episode) processes() []*process {
	all := []*process{e.api.process}
	for _, p := range e.projectors {
		all = append(all, p.process)
	}
	for _, h := range e.hosts() {
		all = append(all, h.process)
	}
	return all
}

// scheduleFault injects one of the kinds after about each gap.
func (e *episode) scheduleFault(kinds []fault, gap time.Duration) {
	e.after(e.around(gap), func() {
		if !e.faulty {
			return
		}
		f := pick(e.dice, kinds...)
		// Most faults are about as long as one of the timeouts, where the races are.
		lasts := e.upTo(min(pick(e.dice, e.settings.Lease/4, 2*e.settings.Lease, 2*e.settings.WorkerTimeout), longestFault))
		target := f.inject(e, lasts)
		e.noteFault(f.name, target+" for "+lasts.String())
		e.disturb(lasts)
		e.scheduleFault(kinds, gap)
	})
}

func (e *episode) scheduleEngineFault() {
	e.after(e.around(2*e.settings.FaultGap), func() {
		if !e.faulty {
			return
		}
		f := pick(e.dice, engineFaults...)
		lasts := e.upTo(pick(e.dice, time.Second, longestFault))
		e.noteFault(f.name, f.inject(e, lasts)+" for "+lasts.String())
		e.scheduleEngineFault()
	})
}

func (e *episode) noteFault(name, detail string) {
	e.report.Faults[name]++
	e.record("fault: %s: %s", name, detail)
}

// disturb notes that the fleet is not as it should be, from now and for this long.
func (e *episode) disturb(lasts time.Duration) {
	e.disturbedUntil = max(e.disturbedUntil, e.elapsed+lasts)
}

func (e *episode) noteMessageFault(name string, lasts time.Duration) {
	e.report.MessageFaults[name]++
	e.disturb(lasts)
}

// replaceProjector starts a projector in a place after a delay, unless another fault has put one there meanwhile.
func (e *episode) replaceProjector(place int, delay time.Duration) {
	old := e.projectors[place]
	e.after(delay, func() {
		if e.projectors[place] == old {
			old.dead = true
			e.projectors[place] = startProjector(e, currentRelease)
		}
	})
}

func crashProjector(e *episode, downFor time.Duration) string {
	place := e.IntN(len(e.projectors))
	e.projectors[place].dead = true
	e.replaceProjector(place, downFor)
	return e.projectors[place].name
}

func restartProjector(e *episode, downFor time.Duration) string {
	place := e.IntN(len(e.projectors))
	e.projectors[place].stop()
	e.replaceProjector(place, downFor)
	return e.projectors[place].name
}

func downgradeProjector(e *episode, lasts time.Duration) string {
	place := e.IntN(len(e.projectors))
	e.projectors[place].stop()
	e.projectors[place] = startProjector(e, tooOldRelease)
	e.replaceProjector(place, lasts)
	return e.projectors[place].name
}

// replaceWorker is replaceProjector for a worker.
func (e *episode) replaceWorker(place int, delay time.Duration) {
	old := e.workers[place]
	e.after(delay, func() {
		if e.workers[place] == old {
			old.dead = true
			e.workers[place] = startWorker(e, place)
		}
	})
}

func crashWorker(e *episode, downFor time.Duration) string {
	place := e.IntN(len(e.workers))
	e.workers[place].dead = true
	e.replaceWorker(place, downFor)
	return e.workers[place].name
}

func restartWorker(e *episode, downFor time.Duration) string {
	place := e.IntN(len(e.workers))
	e.workers[place].stop()
	e.replaceWorker(place, downFor)
	return e.workers[place].name
}

// replaceExecutor is replaceProjector for an executor.
func (e *episode) replaceExecutor(place int, delay time.Duration) {
	old := e.executors[place]
	e.after(delay, func() {
		if e.executors[place] == old {
			old.dead = true
			e.executors[place] = startExecutor(e)
		}
	})
}

func crashExecutor(e *episode, downFor time.Duration) string {
	place := e.IntN(len(e.executors))
	e.executors[place].dead = true
	e.replaceExecutor(place, downFor)
	return e.executors[place].name
}

func restartExecutor(e *episode, downFor time.Duration) string {
	place := e.IntN(len(e.executors))
	e.executors[place].stop(e.upTo(min(downFor, time.Second)))
	e.replaceExecutor(place, downFor)
	return e.executors[place].name
}
