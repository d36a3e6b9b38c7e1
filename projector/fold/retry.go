package fold

import "respool/internal/foldversion"

// An outcome is how an interrupted attempt went, as far as the retry policy cares.
type outcome int

const (
	// progressed is an attempt that added events, and was then interrupted.
	progressed outcome = iota
	// noProgress is an attempt that was interrupted before it added any.
	noProgress
	// handedBack is an attempt that its worker gave back with no events added, as when the engine was down.
	handedBack
	// handedBackAfterProgress is one that its worker gave back after it added events, as in a shutdown.
	handedBackAfterProgress
)

// A retryPolicy counts a response's interrupted attempts, and says when to stop
// trying. An attempt that was handed back never counts against the response.
type retryPolicy struct {
	// interruptions counts over the response's whole life.
	interruptions int
	// withoutProgress counts the interruptions since an attempt last added events.
	withoutProgress int
	// handBacks counts the latest attempts in a row whose outcome was handedBack.
	handBacks int
}

// after returns the policy once one more attempt has had this outcome.
func (p retryPolicy) after(o outcome) retryPolicy {
	switch o {
	case progressed:
		p.interruptions++
		p.withoutProgress = 0
		p.handBacks = 0
	case noProgress:
		p.interruptions++
		p.withoutProgress++
		p.handBacks = 0
	case handedBack:
		p.handBacks++
	case handedBackAfterProgress:
		p.withoutProgress = 0
		p.handBacks = 0
	}
	return p
}

// allowsRetry reports whether the response may have another attempt.
func (p retryPolicy) allowsRetry(rules *foldversion.Rules) bool {
	return p.interruptions < rules.MaxInterruptions && p.withoutProgress < rules.MaxAttemptsWithoutProgress
}
