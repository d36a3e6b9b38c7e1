//go:build memory

// Package memory loads the binary with the largest work that its limits allow, and checks its peak of resident memory.
// The binary is built without the race detector, and runs with its default flags. The tests need Linux.
package memory

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.MainWithoutRace(m) }

const (
	megabyte = 1_000_000
	// processCap is the most resident memory that any process may have at the default flags.
	processCap = 700 * megabyte
)

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakOf returns the most resident memory that a running process has had, in bytes.
func peakOf(t *testing.T, p *rig.Process) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	require.NoError(t, err)
	match := peakLine.FindSubmatch(status)
	require.NotNil(t, match, "the process has exited")
	kibibytes, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return kibibytes << 10
}

// assertPeak logs a running process's peak of resident memory, and fails the test if that is above limit bytes.
func assertPeak(t *testing.T, name string, p *rig.Process, limit int) {
	t.Helper()
	peak := peakOf(t, p)
	t.Logf("%s peaked at %d MB", name, peak/megabyte)
	assert.LessOrEqual(t, peak, limit, "%s took %d MB, and may take %d MB", name, peak/megabyte, limit/megabyte)
}
