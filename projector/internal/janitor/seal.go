package janitor

import (
	"context"
	"time"

	"respool/internal/wait"
	"respool/store"
)

const (
	sealBatch  = 64
	eraseBatch = 256
	// historyBatch is smaller, because one history may have many megabytes.
	historyBatch = 16
)

// waitsForLull is a load policy. While many responses are running, sealing and erasing wait, but not for long.
func waitsForLull(running int, sinceCaughtUp time.Duration) bool {
	const (
		busyFrom    = 24
		longestWait = 10 * time.Second
	)
	return running >= busyFrom && sinceCaughtUp < longestWait
}

func (j *Janitor) sealAndErase(ctx context.Context) {
	caughtUpAt, reachableSince := time.Now(), time.Now()
	delay := passEvery
	for wait.For(ctx, delay) {
		began := time.Now()
		if waitsForLull(int(j.running.Load()), began.Sub(caughtUpAt)) {
			delay = passEvery
			continue
		}
		moreToSeal := j.seal(ctx)
		moreToErase, err := j.erase(ctx, reachableSince)
		if err != nil {
			reachableSince = time.Now()
		}
		if moreToSeal || moreToErase {
			// The janitor works half of the time at most, so that a burst of endings does not slow the tokens.
			delay = time.Since(began)
		} else {
			caughtUpAt = time.Now()
			delay = wait.UntilNextTick(passEvery)
		}
	}
}

// seal reports whether a whole batch was waiting.
func (j *Janitor) seal(ctx context.Context) (more bool) {
	mayHaveUnsealed := j.mayHaveUnsealed.Swap(false)
	if !mayHaveUnsealed {
		return false
	}
	sealOwn := func(ctx context.Context, limit int) (int, error) {
		return j.config.Store.Seal(ctx, *j.partitions.Load(), limit)
	}
	sealed, err := j.runTask(ctx, sealOwn, sealBatch, "could not seal logs")
	if sealed > 0 || err != nil {
		j.mayHaveUnsealed.Store(true) // a long log takes several passes
	}
	return err == nil && sealed == sealBatch
}

// erase reports whether a whole batch was waiting. Readers cannot postpone an
// erasure while Postgres is down, so after an outage it gives them time to do so.
func (j *Janitor) erase(ctx context.Context, reachableSince time.Time) (more bool, err error) {
	if time.Since(reachableSince) <= store.EraseDelay {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		return false, j.config.Store.Ping(ctx)
	}
	erased, err := j.runTask(ctx, j.config.Store.Erase, eraseBatch, "could not erase responses")
	if err != nil {
		return false, err
	}
	// A failure here does not show that readers were cut off from Postgres. The next pass tries again.
	histories, _ := j.runTask(ctx, j.config.Store.EraseHistories, historyBatch, "could not erase copies of histories")
	return erased == eraseBatch || histories == historyBatch, nil
}
