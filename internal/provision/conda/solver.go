package conda

import (
	"errors"
	"regexp"
)

var (
	errUnsatisfiable = errors.New("no such version for this machine")

	// Installers exit with 1 for every failure; only their words differ.
	unsolved    = regexp.MustCompile(`Could not solve|PackagesNotFound|UnsatisfiableError`)
	unreachable = regexp.MustCompile(`Download error|CondaHTTPError|not loaded`)
)

// solverVerdict keeps the start of an installer's output, where the solver
// prints why it failed.
type solverVerdict struct{ head []byte }

func (v *solverVerdict) Write(p []byte) (int, error) {
	if len(v.head) < 64<<10 {
		v.head = append(v.head, p...)
	}
	return len(p), nil
}

func (v *solverVerdict) unsatisfiable() bool {
	return unsolved.Match(v.head) && !unreachable.Match(v.head)
}
