package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// saveFixture writes a new fixture. It refuses a folder that exists, because a fixture is evidence of what a release stored:
// writing it again could hide the very change that it is there to catch.
func saveFixture(dir string, dump []byte, m *manifest) error {
	encoded, err := json.MarshalIndent(m, "", "\t")
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return fmt.Errorf("a release's fixture is written only once: %w", err)
	}
	if err := os.WriteFile(filepath.Join(dir, dumpFile), dump, 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestFile), append(encoded, '\n'), 0o644)
}

func TestAFixtureIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "release")
	require.NoError(t, saveFixture(dir, []byte("first"), &manifest{}))
	require.ErrorIs(t, saveFixture(dir, []byte("second"), &manifest{}), os.ErrExist)
	dump, err := os.ReadFile(filepath.Join(dir, dumpFile))
	require.NoError(t, err)
	require.Equal(t, "first", string(dump))
}

// A generator fills a database through a released binary, and notes in a manifest what it has made.
type generator struct {
	manifest
	t     *testing.T
	fleet *rig.Fleet
	// api has no key, and client has the main tenant's.
	api, client *rig.Client
}

// generateFixture has a released binary write a database, kills it in the middle of its work, and saves the result in dir.
func generateFixture(t *testing.T, released rig.Binary, dir string) {
	g := &generator{t: t, fleet: rig.NewFleet(t).Using(released)}
	g.Finished, g.Unfinished = map[string]string{}, map[string]unfinished{}
	g.createKeys()
	// The receiver refuses every webhook, so they stay in the outbox.
	projector := g.fleet.Start("projector", newReceiver(t, http.StatusServiceUnavailable).flags()...)
	api := g.fleet.Start("api", noHeartbeats)
	g.api, g.client = api.Client, g.as(api.Client, mainTenant)
	_, flags := workerFlags(t, nil, "--drain-timeout", "0s")
	worker := g.fleet.Start("worker", append(flags, "--concurrency", fmt.Sprint(halfRunResponses))...)

	g.finishEveryEnding()
	g.finishHistories()
	g.finishLongLogs()
	g.beginHalfRun()
	// The first worker has no free slot left. A second one takes a response and hands it back as it stops.
	draining := g.fleet.Start("worker", flags...)
	handedBack := g.begin("handed back", rig.Ask(askHalfAnswer, streamed, background), events.TextDelta)
	draining.Stop()
	g.awaitLive(handedBack, "resume IS NOT NULL AND NOT running")
	g.beginQueued()

	projector.Kill()
	worker.Kill()
	g.orderCancel(g.Unfinished["cancel ordered"].ID)
	g.recordAnswers()
	api.Kill()
	require.NoError(t, saveFixture(dir, g.dump(), &g.manifest))
}

func (g *generator) createKeys() {
	create := func(tenant string) string {
		result := g.fleet.Run("keys", "create", "--tenant", tenant)
		require.Zero(g.t, result.Code, result.Stderr)
		return strings.TrimSpace(result.Stdout)
	}
	g.Keys = map[string]string{mainTenant: create(mainTenant), otherTenant: create(otherTenant)}
	g.RevokedKey = create(mainTenant)
	require.Zero(g.t, g.fleet.Run("keys", "revoke", g.RevokedKey).Code)
}

// finish runs a request to its end, which must have the given status.
func (g *generator) finish(name string, want events.Status, input string, fields ...string) *events.Response {
	response := g.client.Stream(rig.Ask(input, append(fields, streamed)...)).End()
	require.Equal(g.t, want, response.Status, name)
	g.Finished[name] = response.ID
	return response
}

func (g *generator) finishEveryEnding() {
	g.finish("completed in the background", events.Completed, "hello", background, `"metadata":{"job":"nightly"}`)
	g.finish("encrypted thought", events.Completed, askThought, encrypted)
	g.finish("raw call", events.Completed, askRawCall, rawModel, tideTool)
	g.finish("incomplete", events.Incomplete, askCutCall, tideTool, `"max_output_tokens":2`)
	g.finish("failed", events.Failed, askRefusal, background)

	running := g.client.Stream(rig.Ask(askHalfAnswer, streamed, background)).Until(events.TextDelta)
	g.client.Do("POST", "/v1/responses/"+running.ID()+"/cancel", "")
	require.Equal(g.t, events.Cancelled, running.End().Status)
	g.Finished["cancelled"] = running.ID()

	chat := g.client.Do("POST", "/v1/chat/completions", `{"model":"scripted","store":true,"messages":[{"role":"user","content":"hello"}]}`)
	g.Finished["chat completion"] = chat.Header.Get("X-Respool-Response-Id")
	g.Finished["other tenant"] = g.as(g.api, otherTenant).Create(rig.Ask("hello")).ID

	g.Idempotent = idempotentRequest{Key: "order-17", Body: rig.Ask("hello é")}
	keyed := g.client.With("Idempotency-Key", g.Idempotent.Key).Do("POST", "/v1/responses", g.Idempotent.Body)
	g.Idempotent.Reply = string(keyed.Body)
	g.Finished["idempotent"] = keyed.Header.Get("X-Respool-Response-Id")
}

// finishHistories makes a chain of two responses, and two conversations.
func (g *generator) finishHistories() {
	question := fmt.Sprintf(`"input":[{"id":"chosen-by-the-client","role":"user","content":%q}]`, askCalls)
	calls := g.finish("chain start", events.Completed, "", question, tideTool)
	g.finish("chain end", events.Completed, "", tideTool, previous(calls.ID), toolOutputs(calls))

	const opening = `{"metadata":{"topic":"tides"},"items":[{"role":"user","content":"Good morning."}]}`
	g.IdleConversation = rig.OK[events.Reference](g.client, "POST", "/v1/conversations", opening).ID
	g.BusyConversation = rig.OK[events.Reference](g.client, "POST", "/v1/conversations", opening).ID
	g.finish("in a conversation", events.Completed, "hello", inConversation(g.IdleConversation))
}

// finishLongLogs makes logs that are too long to be sealed by their last commit.
func (g *generator) finishLongLogs() {
	// Long instructions make the request and the response large enough to be compressed.
	instructions := fmt.Sprintf(`"instructions":%q`, strings.Repeat("Be thorough. ", 160))
	g.finish("sealed", events.Completed, askLongAnswer, instructions)
	g.finish("sealed in segments", events.Completed, askHugeAnswer)
	testkit.Until(g.t, "every log is sealed", func() bool {
		return testkit.Query[bool](g.t, g.fleet.DatabaseURL, `SELECT bool_and(sealed) FROM responses`)
	})

	// This lock stops all sealing until the test ends. Readers, pg_dump among them, are not blocked.
	conn, err := pgx.Connect(g.t.Context(), g.fleet.DatabaseURL)
	require.NoError(g.t, err)
	g.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	_, err = conn.Exec(g.t.Context(), `BEGIN; LOCK TABLE log_sealed IN EXCLUSIVE MODE`)
	require.NoError(g.t, err)
	g.finish("not yet sealed", events.Completed, askLongAnswer, instructions)
}

// begin sends a streamed request, waits for an event of the given type, and notes all stored events. It returns the response's id.
// The stream stays open, so that a foreground response is not cancelled for want of a reader.
func (g *generator) begin(name, body string, until events.EventType) string {
	stream := g.client.Stream(body).Until(until)
	stored := testkit.Query[int](g.t, g.fleet.DatabaseURL, `SELECT sum(event_count) FROM log WHERE response_id = $1`, stream.ID())
	for len(stream.Seen) < stored {
		_, err := stream.Next()
		require.NoError(g.t, err)
	}
	g.Unfinished[name] = unfinished{ID: stream.ID(), Events: eventsAsJSON(stream.Seen)}
	return stream.ID()
}

// halfRunResponses is how many responses beginHalfRun begins.
const halfRunResponses = 7

func (g *generator) beginHalfRun() {
	g.begin("in an answer", rig.Ask(askHalfAnswer, streamed, background), events.TextDelta)
	g.begin("in the foreground", rig.Ask(askHalfAnswer, streamed), events.TextDelta)
	g.begin("in a conversation", rig.Ask(askHalfAnswer, streamed, background, inConversation(g.BusyConversation)), events.TextDelta)
	g.begin("cancel ordered", rig.Ask(askHalfAnswer, streamed, background), events.TextDelta)
	g.begin("in a thought", rig.Ask(askHalfThought, streamed, background, encrypted), events.ReasoningDelta)
	g.begin("in a call", rig.Ask(askHalfCall, streamed, background, tideTool), events.ArgumentsDelta)
	g.begin("in a raw call", rig.Ask(askHalfRawCall, streamed, background, rawModel, tideTool), events.ArgumentsDelta)
}

func (g *generator) beginQueued() {
	g.begin("queued", rig.Ask("hello", streamed, background), events.ResponseCreated)
	// The engine answers with a tool output from the chain, which shows that the stored prompt has its history.
	g.begin("queued in a chain", rig.Ask(askCalls, streamed, background, tideTool, previous(g.Finished["chain end"])), events.ResponseCreated)
}

// orderCancel records a cancel that no projector is there to carry out.
func (g *generator) orderCancel(id string) {
	ctx, hangUp := context.WithCancel(g.t.Context())
	defer hangUp()
	go func() {
		// The API replies only once the response has ended, so this call ends by hanging up.
		if reply, err := g.client.Open(ctx, "POST", "/v1/responses/"+id+"/cancel", ""); err == nil {
			_ = reply.Body.Close()
		}
	}()
	g.awaitLive(id, "cancel IS NOT NULL")
}

// awaitLive waits until an SQL condition is true of a response's row in the table `live`.
func (g *generator) awaitLive(id, condition string) {
	testkit.Until(g.t, id+" has "+condition, func() bool {
		return testkit.Query[bool](g.t, g.fleet.DatabaseURL, `SELECT `+condition+` FROM live WHERE response_id = $1`, id)
	})
}

// recordAnswers asks the API about everything that will not change when the unfinished responses end.
func (g *generator) recordAnswers() {
	record := func(about, tenant, path string) {
		g.Answers = append(g.Answers, answer{About: about, Tenant: tenant, Path: path, Body: fetchBody(g.as(g.api, tenant), path)})
	}
	for _, name := range slices.Sorted(maps.Keys(g.Finished)) {
		tenant := mainTenant
		if name == "other tenant" {
			tenant = otherTenant
		}
		path := "/v1/responses/" + g.Finished[name]
		record(name, tenant, path)
		record(name, tenant, path+"?stream=true")
		record(name, tenant, path+"/input_items")
	}
	record("a resume inside a sealed log", mainTenant, "/v1/responses/"+g.Finished["sealed in segments"]+"?stream=true&starting_after=10")
	record("a search by metadata", mainTenant, "/v1/responses?metadata.job=nightly")
	record("one tenant's list", otherTenant, "/v1/responses")
	record("a conversation", mainTenant, "/v1/conversations/"+g.IdleConversation)
	record("a conversation's items", mainTenant, "/v1/conversations/"+g.IdleConversation+"/items")
}

// notSQL matches pg_dump's comments, its blank lines and its commands for psql, which pgx cannot run.
var notSQL = regexp.MustCompile(`(?m)^(--.*|\\.*|)\n`)

func (g *generator) dump() []byte {
	cmd := exec.Command("pg_dump", "--inserts", "--no-owner", "--no-privileges", g.fleet.DatabaseURL)
	cmd.Stderr = os.Stderr
	dump, err := cmd.Output()
	require.NoError(g.t, err, "writing a fixture needs pg_dump")
	return notSQL.ReplaceAll(dump, nil)
}
