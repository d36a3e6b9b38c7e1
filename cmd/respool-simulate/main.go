// Command respool-simulate runs respool's protocol under faults, on a virtual clock. See docs/simulator.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/alecthomas/kong"

	"respool/internal/protocol/sim"
)

// maxResponses keeps the reports of all episodes within a few hundred megabytes.
const maxResponses = 100_000_000

type command struct {
	Seed      uint64 `default:"1" help:"Decides everything that happens."`
	Responses int    `default:"10000" help:"How many responses to run, at most 100,000,000."`
	Episode   int    `placeholder:"N" help:"Run only this episode of the simulation. They are numbered from 1."`
	Trace     bool   `help:"With --episode, print each fault, commit and warning."`
}

// Validate is called by kong.
func (c *command) Validate() error {
	episodes := sim.Simulation{Responses: c.Responses}.Episodes()
	switch {
	case c.Responses < 1 || c.Responses > maxResponses:
		return fmt.Errorf("--responses must be from 1 to %d", maxResponses)
	case c.Episode < 0 || c.Episode > episodes:
		return fmt.Errorf("--episode must be from 1 to %d, for %d responses", episodes, c.Responses)
	case c.Trace && c.Episode == 0:
		return errors.New("--trace needs --episode")
	}
	return nil
}

func main() {
	var c command
	kong.Parse(&c, kong.Name("scripts/simulate"), kong.Description("Run respool's protocol under faults, on a virtual clock."))
	// The live heap is small and the garbage plentiful, so collecting less often is much faster.
	debug.SetGCPercent(800)

	report, err := c.run()
	if failure, failed := errors.AsType[*sim.Failure](err); failed {
		fmt.Printf("FAILED: %v\nRepeat it with this command, and add --trace to see its history:\n", failure)
		fmt.Printf("scripts/simulate --seed %d --responses %d --episode %d\n", c.Seed, c.Responses, failure.Episode)
		os.Exit(1)
	}
	fmt.Print(report)
}

func (c *command) run() (*sim.Report, error) {
	simulation := sim.Simulation{Seed: c.Seed, Responses: c.Responses}
	if c.Trace {
		simulation.Trace = os.Stdout
	}
	if c.Episode != 0 {
		return simulation.RunEpisode(c.Episode)
	}
	// Progress goes to stderr, so that stdout depends on the flags alone.
	shownAt := time.Now()
	return simulation.Run(func(done int) {
		if time.Since(shownAt) >= 10*time.Second {
			shownAt = time.Now()
			fmt.Fprintf(os.Stderr, "%d of %d episodes\n", done, simulation.Episodes())
		}
	})
}
