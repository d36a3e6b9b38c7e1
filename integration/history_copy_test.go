package integration

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/provision/localpg"
	"respool/internal/testkit"
)

// noise returns text that hardly compresses.
func noise(size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.Read(data) // never fails
	return base64.StdEncoding.EncodeToString(data)
}

// numberIn returns a function that runs a query for one number.
func numberIn(t *testing.T, databaseURL string) func(sql string) int {
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return func(sql string) (n int) {
		require.NoError(t, conn.QueryRow(t.Context(), `SELECT (`+sql+`)::bigint`).Scan(&n))
		return n
	}
}

func userTexts(call *testkit.Call) (texts []string) {
	for _, message := range call.Request.Messages {
		if message.Role == "user" {
			texts = append(texts, strings.Trim(string(message.Content), `"`))
		}
	}
	return texts
}

func TestATurnWritesLittleWALHoweverLongItsHistoryIs(t *testing.T) {
	t.Parallel()
	// The WAL is the whole server's, so this test has a Postgres to itself.
	dataDir := t.TempDir()
	engine := testkit.NewEngine(t, "scripted", sayOK)
	server := rig.Start(t, "serve", "--engine", engine.URL, "--data-dir", dataDir)
	databaseURL, err := localpg.URLOf(dataDir)
	require.NoError(t, err)
	number := numberIn(t, databaseURL)
	conversation := rig.OK[struct{ ID string }](server.Client, http.MethodPost, "/v1/conversations", `{}`)

	for _, inConversation := range []bool{false, true} {
		var (
			said   []string
			wal    []int
			fields []string
		)
		for range 18 {
			if inConversation {
				fields = []string{fmt.Sprintf(`"conversation":%q`, conversation.ID)}
			}
			said = append(said, noise(10_000))
			before := number(`pg_current_wal_insert_lsn() - '0/0'`)
			response := server.Create(rig.Ask(said[len(said)-1], fields...))
			require.Equal(t, events.Completed, response.Status)
			wal = append(wal, number(`pg_current_wal_insert_lsn() - '0/0'`)-before)
			fields = []string{fmt.Sprintf(`"previous_response_id":%q`, response.ID)}
		}
		calls := engine.Calls()
		require.True(t, slices.Equal(said, userTexts(calls[len(calls)-1])), "the history changed")
		// The median leaves out a turn that met a checkpoint or a vacuum.
		late := slices.Sorted(slices.Values(wal[len(wal)-7:]))
		require.LessOrEqual(t, late[3], 60<<10, "in a conversation: %t, WAL by turn: %v", inConversation, wal)
	}
}

func TestDeletedHistoryServesQueuedResponsesAndIsThenErased(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	engine := testkit.NewEngine(t, "scripted", func(call *testkit.Call) {
		if call.Last("user") != "wait" || call.Await(gate) {
			sayOK(call)
		}
	})
	fleet := rig.NewFleet(t)
	server := fleet.Start("serve", "--engine", engine.URL, "--concurrency", "1")
	number := numberIn(t, fleet.DatabaseURL)
	text := noise(20_000)
	message := func(id string) string { return fmt.Sprintf(`{"id":%q,"role":"user","content":%q}`, id, text) }

	// Three histories have the text: from an ancestor, from a conversation's item, and from a reference to another response.
	ancestor := server.Create(rig.Ask(text))
	conversation := rig.OK[struct{ ID string }](server.Client, http.MethodPost, "/v1/conversations", `{"items":[`+message("listed")+`]}`)
	referenced := server.Create(`{"model":"` + ancestor.Model + `","input":[` + message("chosen") + `]}`)
	referring := server.Create(`{"model":"` + ancestor.Model + `","input":[{"type":"item_reference","id":"chosen"}]}`)

	server.Stream(rig.Ask("wait", `"background":true`, `"stream":true`)).Until(events.ResponseInProgress).Close()
	var queued []string
	for _, history := range []string{
		fmt.Sprintf(`"previous_response_id":%q`, ancestor.ID),
		fmt.Sprintf(`"conversation":%q`, conversation.ID),
		fmt.Sprintf(`"previous_response_id":%q`, referring.ID),
	} {
		queued = append(queued, server.Create(rig.Ask("next", `"background":true`, history)).ID)
	}
	require.Equal(t, 3, number(`SELECT count(*) FROM prompt_histories`))
	for _, path := range []string{
		"/v1/responses/" + ancestor.ID, "/v1/conversations/" + conversation.ID + "/items/listed", "/v1/responses/" + referenced.ID,
	} {
		rig.OK[struct{}](server.Client, http.MethodDelete, path, "")
	}
	testkit.Until(t, "the deleted responses are erased", func() bool {
		return number(`SELECT count(*) FROM responses WHERE hidden_at IS NOT NULL`) == 0
	})

	close(gate)
	for _, id := range queued {
		require.Equal(t, events.Completed, server.Settled(id).Status)
	}
	calls := engine.Calls()
	for _, call := range calls[len(calls)-len(queued):] {
		// Adjacent messages of the user reach the engine as one.
		said := strings.Join(userTexts(call), `\n\n`)
		require.Equal(t, `TEXT\n\nnext`, strings.Replace(said, text, "TEXT", 1))
	}
	testkit.Until(t, "the copies are erased", func() bool { return number(`SELECT count(*) FROM prompt_chunks`) == 0 })
}
