package enginecheck

import (
	"fmt"
	"slices"
)

// An Outcome says how a check came out.
type Outcome string

// The outcomes.
const (
	// Holds is a check that was exercised, and passed.
	Holds Outcome = "holds"
	// Fails means that respool would claim something false.
	Fails Outcome = "fails"
	// Limited means that something does not work, and that respool claims nothing false about it.
	Limited Outcome = "limited"
	// Untested means that the model did not exercise the check, that respool refuses its request, or that the time ran out.
	Untested Outcome = "untested"
)

// maxExamples is how many of a check's bad cuts are described.
const maxExamples = 3

// A Result is what one check found.
type Result struct {
	Check   string  `json:"check"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail"`
	Cuts    *Cuts   `json:"cuts,omitzero"`
	// Examples describe the first few cuts that were not right.
	Examples []string `json:"examples,omitzero"`
}

// Cuts counts the budgets, or the breaks of the stream, that a check tried.
type Cuts struct {
	// Possible is more than Tried if only a sample was tried.
	Possible int `json:"possible"`
	Tried    int `json:"tried"`
	Right    int `json:"right"`
	// Ways counts how respool went on after the breaks that came out exact.
	Ways map[string]int `json:"ways,omitzero"`
}

func holds(format string, args ...any) Result    { return newResult(Holds, format, args) }
func fails(format string, args ...any) Result    { return newResult(Fails, format, args) }
func limited(format string, args ...any) Result  { return newResult(Limited, format, args) }
func untested(format string, args ...any) Result { return newResult(Untested, format, args) }

func newResult(outcome Outcome, format string, args []any) Result {
	return Result{Outcome: outcome, Detail: fmt.Sprintf(format, args...)}
}

// A tally gathers the results of single cuts into the result of their check.
type tally struct {
	cuts                        Cuts
	failures, limited, untested []string
}

// add counts one cut. An untested one is only described.
func (t *tally) add(label string, cut Result) {
	switch cut.Outcome {
	case Untested:
		t.untested = append(t.untested, label+": "+cut.Detail)
		return
	case Holds:
		t.cuts.Right++
	case Fails:
		t.failures = append(t.failures, label+": "+cut.Detail)
	case Limited:
		t.limited = append(t.limited, label+": "+cut.Detail)
	}
	t.cuts.Tried++
}

// result has the outcome of the worst cut. claim says what a right cut is, as in "cuts exact".
func (t *tally) result(claim string) Result {
	if t.cuts.Tried == 0 {
		return untested("no cut could be tried: the reply is too short, or changes from one run to the next")
	}
	result := holds("%d of %d %s", t.cuts.Right, t.cuts.Tried, claim)
	if t.cuts.Tried < t.cuts.Possible {
		result.Detail += fmt.Sprintf(", of %d possible", t.cuts.Possible)
	}
	switch {
	case len(t.failures) > 0:
		result.Outcome = Fails
	case len(t.limited) > 0:
		result.Outcome = Limited
	}
	result.Cuts = &t.cuts
	result.Examples = slices.Concat(t.failures, t.limited, t.untested)
	result.Examples = result.Examples[:min(len(result.Examples), maxExamples)]
	return result
}

// spread returns at most n of the values, evenly spaced. The last value is always among them.
func spread(values []int, n int) []int {
	if len(values) <= n {
		return values
	}
	chosen := make([]int, n)
	for i := range chosen {
		chosen[i] = values[(i+1)*len(values)/n-1]
	}
	return chosen
}

// below returns the numbers from 1 to n-1.
func below(n int) []int {
	var numbers []int
	for i := 1; i < n; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}
