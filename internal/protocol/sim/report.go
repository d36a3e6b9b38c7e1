package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Report counts what happened in a simulation that broke no promise.
type Report struct {
	// Endings counts the responses by their status and the rule that decided it.
	Endings Counts
	// Faults counts those of processes, connections, queries and engines. MessageFaults counts those of single messages.
	Faults, MessageFaults Counts
	// Activity counts what the protocol did, which shows that its rarer paths were reached.
	Activity    Counts
	VirtualTime time.Duration
	// Digest is a hash of every fault and commit, with its time.
	Digest []byte
}

// Counts has a number for each of some names.
type Counts map[string]int

// Total is the sum of the counts.
func (c Counts) Total() int {
	total := 0
	for _, count := range c {
		total += count
	}
	return total
}

func (c Counts) add(other Counts) {
	for name, count := range other {
		c[name] += count
	}
}

func newReport() *Report {
	return &Report{Endings: Counts{}, Faults: Counts{}, MessageFaults: Counts{}, Activity: Counts{}}
}

func (r *Report) add(other *Report) {
	r.Endings.add(other.Endings)
	r.Faults.add(other.Faults)
	r.MessageFaults.add(other.MessageFaults)
	r.Activity.add(other.Activity)
	r.VirtualTime += other.VirtualTime
}

// String returns the report as lines. The last line is a summary, and ends with the digest.
func (r *Report) String() string {
	var out strings.Builder
	section := func(title string, counts Counts) {
		fmt.Fprintf(&out, "%s:\n", title)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&out, "%12d  %s\n", counts[name], name)
		}
	}
	section("Endings", r.Endings)
	section("Faults", r.Faults)
	section("Faults of single messages", r.MessageFaults)
	section("Activity", r.Activity)
	fmt.Fprintf(&out, "ok: %d responses under %d faults in %s of virtual time, none lost, stuck, repeated or misreported; digest %x\n",
		r.Endings.Total(), r.Faults.Total(), r.VirtualTime.Round(time.Second), r.Digest)
	return out.String()
}
