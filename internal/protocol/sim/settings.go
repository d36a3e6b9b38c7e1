package sim

import "time"

// settings are what differs from one episode to the next. Drawing each from a
// few extremes reaches more states than one middling fleet would.
type settings struct {
	Projectors, Workers, Slots         int
	Lease, WorkerTimeout, QueueTimeout time.Duration
	Executors, ExecutorSlots           int
	// Loops is how many in a thousand responses call MCP tools.
	Loops int
	// Kinds is how many kinds of engine there are. None can go on from another's output.
	Kinds int
	// LoadBytes bounds one load. A small value makes most loads leave responses out.
	LoadBytes int
	// LargeBytes and MemoryBytes are the writer's. Small values send responses through lanes, and make those wait for memory.
	LargeBytes, MemoryBytes int
	// MessageBytes is how much content one NATS message takes. A small value splits frames, and makes workers fetch prompts.
	MessageBytes int

	// These are means.
	ArrivalGap, TokenGap, NetworkDelay, StoreDelay time.Duration

	// FaultGap is the mean time between two faults of a process or a connection.
	FaultGap time.Duration
	// These are how many in a thousand messages, queries and generations go wrong.
	MessageFaults, QueryFaults, EngineFaults int
	// ToolFaults is the same for MCP calls, and StepFreezes for the moments before an executor's calls.
	ToolFaults, StepFreezes int
	// OnlyEnginesFail leaves out every other fault, so that no response has an excuse to fail.
	OnlyEnginesFail bool
}

func drawSettings(d dice) settings {
	const ms = time.Millisecond
	s := settings{
		Projectors:      pick(d, 1, 2, 2, 3),
		Workers:         pick(d, 1, 2, 3, 4),
		Slots:           pick(d, 4, 16, 64),
		Lease:           pick(d, 2*time.Second, 2*time.Second, 10*time.Second),
		WorkerTimeout:   pick(d, 2*time.Second, 10*time.Second),
		LoadBytes:       pick(d, 2<<20, 2<<20, 8<<10),
		QueueTimeout:    pick(d, time.Hour, time.Hour, time.Hour, 20*time.Second),
		MessageBytes:    pick(d, 512<<10, 512<<10, 128),
		ArrivalGap:      pick(d, 5*ms, 20*ms, 100*ms, 250*ms),
		TokenGap:        pick(d, 1*ms, 20*ms, 100*ms),
		NetworkDelay:    pick(d, ms/5, 1*ms, 5*ms),
		StoreDelay:      pick(d, ms/2, 2*ms, 20*ms),
		FaultGap:        pick(d, time.Second, 3*time.Second, 10*time.Second),
		MessageFaults:   pick(d, 0, 10, 100),
		QueryFaults:     pick(d, 0, 5, 30),
		EngineFaults:    pick(d, 0, 20, 100),
		Executors:       pick(d, 1, 2, 2),
		ExecutorSlots:   pick(d, 4, 64),
		Loops:           pick(d, 10, 30, 150),
		ToolFaults:      pick(d, 0, 50, 400),
		StepFreezes:     pick(d, 0, 10, 60),
		OnlyEnginesFail: d.chance(250),
	}
	s.Kinds = min(pick(d, 1, 1, 2), s.Workers)
	// Lanes commit one response at a time, so they keep up only with a quick store.
	if s.StoreDelay < 20*ms && s.LoadBytes < 1<<20 {
		s.LargeBytes, s.MemoryBytes = 50*s.Slots, 16<<10
	}
	if s.OnlyEnginesFail {
		s.MessageFaults, s.QueryFaults, s.ToolFaults, s.StepFreezes = 0, 0, 0, 0
	}
	return s
}
