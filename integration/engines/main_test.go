//go:build engines

// Package engines tests the built binary on real engines, which scripts/engines installs and starts.
package engines

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// serve runs an engine until the test ends. It returns the engine's URL, and its name for the model.
func serve(t *testing.T, engine, model string) (url, name string) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "engine.log"))
	require.NoError(t, err)
	defer log.Close()
	script := exec.Command(filepath.Join(rig.Root(t), "scripts", "engines"), "serve", engine, model)
	script.Stderr = log
	stdout, err := script.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, script.Start())
	t.Cleanup(func() {
		_ = script.Process.Signal(syscall.SIGTERM) // it may have failed already
		_ = script.Wait()                          // it exits with 130
	})

	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		reason, _ := os.ReadFile(log.Name())
		t.Fatalf("scripts/engines serve %s %s failed:\n%s", engine, model, reason)
	}
	url, name, _ = strings.Cut(strings.TrimSpace(line), " ")
	return url, name
}
