package audit

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestAuditAndRebuildBesideALiveServer(t *testing.T) {
	t.Parallel()
	server, fleet := serve(t, play(nil))
	server.Create(rig.Ask("hi"))
	cut := server.Create(rig.Ask("cut", tide))
	odd := server.Create(rig.Ask("markup"))
	server.Stream(rig.Ask("wait", streamed, background)).Until(events.TextDelta)

	clean := decode(t, fleet.Run("audit", "--json"), 0)
	require.Equal(t, []string{"warning unknown_finish_reason @finish"}, outline(clean.Findings))
	require.Equal(t, 4, clean.Summary.Responses)

	explained := fleet.Run("audit", cut.ID, odd.ID)
	require.Contains(t, explained.Stdout, cut.ID+"  incomplete, by rule short_call")
	require.NotContains(t, explained.Stdout, "\x1b")
	require.Contains(t, explained.Stderr, "0 of 2 responses")

	for flags, count := range map[string]int{
		"--status incomplete,in_progress": 2, "--since 1h --model scripted --tenant default": 4,
		"--until 2001-01-01": 0, "--since 2999-01-01T00:00:00Z": 0, "--model other": 0, "--tenant other": 0,
	} {
		out := decode(t, fleet.Run(append([]string{"audit", "--json"}, strings.Fields(flags)...)...), 0)
		assert.Equal(t, count, out.Summary.Responses, flags)
	}

	testkit.Exec(t, fleet.DatabaseURL, "UPDATE response_items SET status = 'completed' WHERE type = 'function_call'")
	rehearsal := fleet.Run("rebuild", "--dry-run")
	require.Equal(t, 0, rehearsal.Code)
	require.Contains(t, rehearsal.Stdout, "would restore "+cut.ID)

	found := fleet.Run("audit")
	require.Equal(t, 1, found.Code)
	for _, part := range []string{cut.ID, cut.Output[2].ID, "stored   completed", "derived  incomplete", `call "tide"`} {
		require.Contains(t, found.Stdout, part)
	}
	require.Equal(t, 0, fleet.Run("rebuild").Code)
	require.Equal(t, 0, fleet.Run("audit").Code)

	testkit.Exec(t, fleet.DatabaseURL,
		"WITH hot AS (DELETE FROM log_hot WHERE response_id = $1) UPDATE responses SET request = '' WHERE id = $1", cut.ID)
	require.Equal(t, 1, fleet.Run("rebuild").Code)

	require.Equal(t, http.StatusOK, server.Do(http.MethodDelete, "/v1/responses/"+cut.ID, "").Status)
	for _, args := range [][]string{{"audit", cut.ID}, {"rebuild", cut.ID}, {"audit", odd.ID, "resp_1"}} {
		result := fleet.Run(args...)
		assert.Equal(t, 2, result.Code, args)
		assert.Contains(t, result.Stderr, args[len(args)-1])
		assert.Empty(t, result.Stdout)
	}
}

func TestAnAuditThatCannotRunExitsWithTwo(t *testing.T) {
	t.Parallel()
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range [][]string{
		{"cannot reach Postgres", "audit", "--database-url", "postgres://" + rig.FreeAddress(t) + "/respool"},
		{"no respool schema", "rebuild", "--database-url", testkit.Database(t)},
		{"no respool data", "audit", "--data-dir", missing},
		{"should look like", "audit", "--since", "soon"},
		{"must be one of", "audit", "--status", "done"},
		{"no such file", "audit", "--file", missing},
		{"no Responses, Chat Completions or Messages reply", "audit", "--file", "-"},
		{"no ids or filters", "audit", "--file", "-", "--model", "m"},
	} {
		result := rig.Run(t, "", c[1:]...)
		assert.Equal(t, 2, result.Code, c)
		assert.Contains(t, result.Stderr, c[0])
	}
}

func TestAuditOfADataDirWithAndWithoutItsServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/data"
	server := rig.Start(t, "serve", "--data-dir", dir, "--engine", testkit.NewEngine(t, "scripted", play(nil)).URL)
	server.Create(rig.Ask("hi"))
	require.Equal(t, 1, decode(t, rig.Run(t, "", "audit", "--json", "--data-dir", dir), 0).Summary.Responses)
	server.Create(rig.Ask("hi"))
	server.Stop()
	require.Equal(t, 2, decode(t, rig.Run(t, "", "audit", "--json", "--data-dir", dir), 0).Summary.Responses)
}

func TestASalvagedResponseIsAWarning(t *testing.T) {
	t.Parallel()
	server, fleet := serve(t, play(nil), "--lease", "2s")
	id := server.Stream(rig.Ask("wait", streamed, background)).Until(events.TextDelta).ID()
	server.Kill()
	testkit.Exec(t, fleet.DatabaseURL, "UPDATE log_hot SET "+replace("deltas", "one ", "ONE "))
	server.Relaunch()
	server.AwaitReady()
	require.Equal(t, events.Failed, server.Settled(id).Status)

	out := decode(t, fleet.Run("audit", id, "--json"), 0)
	require.Equal(t, []string{`warning salvaged 0 delta: "one " -> "ONE " @text`}, outline(out.Findings))
	require.EqualValues(t, "abandoned", out.Responses[0].Verdict.Rule)
}
