// Package sim runs the real writer and uplink against a model of the store, on
// a virtual clock and under faults, and checks what they store and say.
//
// A simulation is a series of episodes. Each is a fleet of its own, with its
// own settings and faults, and runs on one goroutine. An episode draws all its
// randomness from the seed and its number, so it repeats exactly, alone or
// beside others.
package sim

import (
	"crypto/sha256"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
)

// episodeResponses is how many responses one episode has.
const episodeResponses = 500

// A Simulation says what to run.
type Simulation struct {
	Seed      uint64
	Responses int
	// Trace, unless it is nil, gets a line for each fault, commit and warning. It is for one episode at a time.
	Trace io.Writer
}

// Episodes is how many episodes the simulation has. They are numbered from 1.
func (s Simulation) Episodes() int { return (s.Responses + episodeResponses - 1) / episodeResponses }

// A Failure is a broken promise.
type Failure struct {
	Episode int
	Cause   error
}

func (f *Failure) Error() string { return fmt.Sprintf("episode %d: %v", f.Episode, f.Cause) }

// RunEpisode runs one episode. Its error is a *Failure.
func (s Simulation) RunEpisode(number int) (*Report, error) {
	responses := min(episodeResponses, s.Responses-(number-1)*episodeResponses)
	report, err := newEpisode(s.Seed, number, responses, s.Trace).run()
	if err != nil {
		return nil, &Failure{Episode: number, Cause: err}
	}
	return report, nil
}

// Run runs every episode, on all cores, and calls progress with the count of
// those that are done. Its error is the *Failure of the first episode that fails.
func (s Simulation) Run(progress func(done int)) (*Report, error) {
	var (
		started atomic.Int64
		failed  atomic.Bool
		threads sync.WaitGroup

		mu   sync.Mutex
		done int
	)
	reports, errs := make([]*Report, s.Episodes()), make([]error, s.Episodes())
	for range runtime.GOMAXPROCS(0) {
		threads.Go(func() {
			for !failed.Load() {
				number := int(started.Add(1))
				if number > s.Episodes() {
					return
				}
				reports[number-1], errs[number-1] = s.RunEpisode(number)
				if errs[number-1] != nil {
					failed.Store(true)
				}
				mu.Lock()
				done++
				progress(done)
				mu.Unlock()
			}
		})
	}
	threads.Wait()

	// Episodes start in order, so every one before the first failure has a report.
	total, digest := newReport(), sha256.New()
	for i, report := range reports {
		if errs[i] != nil {
			return nil, errs[i]
		}
		total.add(report)
		digest.Write(report.Digest)
	}
	total.Digest = digest.Sum(nil)
	return total, nil
}
