package testkit

import (
	"flag"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// givenFlags is read before Check sets any.
var givenFlags = sync.OnceValue(func() map[string]bool {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	return given
})

// Check runs a property from a fixed seed, so that a failure repeats. The flags
// -rapid.seed and -rapid.checks explore further. It is not for parallel tests.
func Check(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": checks} {
		if !givenFlags()[name] {
			require.NoError(t, flag.Set(name, strconv.Itoa(value)))
		}
	}
	rapid.Check(t, property)
}
