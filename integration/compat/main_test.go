// Package compat tests the working tree against released code: it opens the database that each release wrote,
// and runs the latest release's processes in one fleet with its own.
//
// scripts/released-source names the latest release. After changing the commit there, add that release's database with
//
//	go test ./integration/compat -run TestADatabaseOfEachRelease -write-fixture
//
// which needs pg_dump on PATH. The fixtures of earlier releases stay, and are never written again.
package compat

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/audit"
	"respool/events"
	"respool/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// releasedSource returns the folder with the latest release's source. The folder's name is the release's.
func releasedSource(t *testing.T) string {
	t.Helper()
	var complaint strings.Builder
	script := exec.Command(filepath.Join(rig.Root(t), "scripts", "released-source"))
	script.Stderr = &complaint
	dir, err := script.Output()
	require.NoError(t, err, "%s", &complaint)
	return strings.TrimSpace(string(dir))
}

var releasedBuild struct {
	once   sync.Once
	binary rig.Binary
	err    error
}

// releasedBinary builds the latest release. The binary stays in the user's cache beside its source,
// and Go does not link it again while it is up to date.
func releasedBinary(t *testing.T) rig.Binary {
	t.Helper()
	source := releasedSource(t)
	releasedBuild.once.Do(func() {
		releasedBuild.binary, releasedBuild.err = rig.Build(source, filepath.Join(source, "bin", "respool"))
	})
	require.NoError(t, releasedBuild.err)
	return releasedBuild.binary
}

// requireCleanAudit audits the whole database, and expects that many responses and not even a warning.
func requireCleanAudit(t *testing.T, fleet *rig.Fleet, responses int) {
	t.Helper()
	result := fleet.Run("audit", "--json")
	require.Zero(t, result.Code, "%s%s", result.Stdout, result.Stderr)
	var report struct {
		Findings []audit.Finding `json:"findings"`
		Summary  audit.Summary   `json:"summary"`
	}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	require.Empty(t, report.Findings)
	require.Equal(t, responses, report.Summary.Responses)
}

// Fields of a request, for rig.Ask.
const (
	streamed   = `"stream":true`
	background = `"background":true`
	encrypted  = `"include":["reasoning.encrypted_content"]`
	tideTool   = `"tools":[{"type":"function","name":"tide","parameters":{"type":"object"}}]`
	// rawModel replaces the model that rig.Ask names, because the later of two equal keys wins.
	rawModel = `"model":"raw"`
)

func previous(responseID string) string { return fmt.Sprintf(`"previous_response_id":%q`, responseID) }

func inConversation(id string) string { return fmt.Sprintf(`"conversation":%q`, id) }

// toolOutputs returns an input that answers the two calls of askCalls.
func toolOutputs(calls *events.Response) string {
	const output = `{"type":"function_call_output","call_id":%q,"output":%q}`
	return fmt.Sprintf(`"input":[`+output+","+output+"]", calls.Output[0].CallID, "low", calls.Output[1].CallID, "high")
}
