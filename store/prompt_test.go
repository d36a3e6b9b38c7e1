package store_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

// promptFixture is a store, and a connection with which to look at its tables.
type promptFixture struct {
	*store.Store
	t    *testing.T
	conn *pgx.Conn
}

func newPromptFixture(t *testing.T) *promptFixture {
	s, url := testkit.Store(t)
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return &promptFixture{Store: s, t: t, conn: conn}
}

func (f *promptFixture) exec(sql string, args ...any) {
	_, err := f.conn.Exec(f.t.Context(), sql, args...)
	require.NoError(f.t, err)
}

func (f *promptFixture) count(from string) (n int) {
	require.NoError(f.t, f.conn.QueryRow(f.t.Context(), `SELECT count(*) FROM `+from).Scan(&n))
	return n
}

// eraseHistories runs the janitor's task as if some time had passed since each history was used.
func (f *promptFixture) eraseHistories(after time.Duration) int {
	f.exec(`UPDATE prompt_histories SET used_at = now() - $1::interval`, after)
	erased, err := f.EraseHistories(f.t.Context(), 100)
	require.NoError(f.t, err)
	return erased
}

func (f *promptFixture) end(a *store.Accepted) {
	f.exec(`DELETE FROM live WHERE response_id = $1`, a.ID)
}

func (f *promptFixture) mustAccept(a *store.Accepted) *store.Accepted {
	require.NoError(f.t, f.Accept(f.t.Context(), a))
	return a
}

func (f *promptFixture) fetch(id string, limit int) []byte {
	var whole []byte
	for {
		piece, err := f.PromptPiece(f.t.Context(), events.PromptRequest{ResponseID: id, Offset: len(whole), Limit: limit})
		require.NoError(f.t, err)
		whole = append(whole, piece...)
		if len(piece) < limit {
			return whole
		}
	}
}

func (f *promptFixture) requirePrompt(a *store.Accepted) {
	f.t.Helper()
	require.True(f.t, slices.Equal(events.Encode(a.Prompt), f.fetch(a.ID, 100_000)))
}

func noisyItems(count, size int) []events.Item {
	items := make([]events.Item, count)
	for i := range items {
		noise := make([]byte, size*3/4)
		_, _ = rand.Read(noise) // never fails
		part := events.Part{Type: events.InputText, Text: base64.StdEncoding.EncodeToString(noise)}
		items[i] = events.Item{Type: events.Message, ID: rand.Text(), Role: events.User, Content: []events.Part{part}}
	}
	return items
}

// newTurnAfter returns a response with a history and an input.
func newTurnAfter(thread store.Thread, history, input []events.Item) *store.Accepted {
	a := newAccepted()
	a.FoldVersion, a.Thread, a.Input = 2, thread, input
	a.Prompt.Items = slices.Concat(history, input)
	return a
}

func chainOf(id string) store.Thread {
	return store.Thread{ID: id, Sources: []store.Source{{ResponseID: id}}}
}

func TestPiecesOfAPromptAndItsResumeJoinAtAnyOffset(t *testing.T) {
	t.Parallel()
	f := newPromptFixture(t)
	resume := events.Encode(&events.Resume{Text: noisyItems(1, 200_000)[0].Text()})
	for _, version := range []int{1, 2} {
		a := newTurnAfter(chainOf(accept(t, f.Store)), noisyItems(20, 5000), noisyItems(1, 300_000))
		a.FoldVersion = version
		f.requirePrompt(f.mustAccept(a))
		f.exec(`UPDATE live SET resume = $2 WHERE response_id = $1`, a.ID, resume)
		prompt := events.Encode(a.Prompt)
		for _, limit := range []int{70_001, len(prompt) - 1, len(prompt), len(prompt) + 1, len(prompt) + 2, 1 << 40} {
			require.True(t, slices.Equal(slices.Concat(prompt, []byte("\n"), resume), f.fetch(a.ID, limit)), "pieces of %d", limit)
		}
		isWhole := f.count(fmt.Sprintf(`live WHERE response_id = '%s' AND length(prompt) = %d`, a.ID, len(prompt))) == 1
		require.Equal(t, version == 1, isWhole, "a projector of the first release reads only live.prompt")
	}
	_, err := f.PromptPiece(t.Context(), events.PromptRequest{ResponseID: "any", Offset: -1, Limit: 1})
	require.ErrorContains(t, err, "offset -1")
}

func TestAShortHistoryCostsNoFurtherRow(t *testing.T) {
	t.Parallel()
	f := newPromptFixture(t)
	a := f.mustAccept(newTurnAfter(chainOf(accept(t, f.Store)), noisyItems(3, 2000), noisyItems(1, 2000)))
	require.Zero(t, f.count(`prompt_histories`))
	loaded, err := f.LoadLive(t.Context(), []string{a.ID}, 64<<10)
	require.NoError(t, err)
	require.Equal(t, events.Encode(a.Prompt), loaded[0].Prompt)
}

func TestTurnsShareAHistoryOnlyWithinTheirTenant(t *testing.T) {
	t.Parallel()
	f := newPromptFixture(t)
	thread, history := chainOf(accept(t, f.Store)), noisyItems(10, 5000)
	var (
		group errgroup.Group
		turns []*store.Accepted
	)
	for i := range 12 {
		a := newTurnAfter(thread, history[:5+i%6], noisyItems(1, 100))
		turns = append(turns, a)
		group.Go(func() error { return f.Accept(t.Context(), a) })
	}
	require.NoError(t, group.Wait())
	for _, a := range turns {
		f.requirePrompt(a)
	}
	require.Equal(t, 10, f.count(`prompt_chunks`))

	other := newTurnAfter(thread, history, noisyItems(1, 100))
	other.Tenant = "other"
	f.requirePrompt(f.mustAccept(other))
	require.Equal(t, 20, f.count(`prompt_chunks`))
}

func TestAHistoryIsErasedOnceASourceIsGoneAndNothingUnfinishedNeedsIt(t *testing.T) {
	t.Parallel()
	const conversation = "conv_1"
	history := noisyItems(4, 5000)
	deleteItem := func(f *promptFixture, _ string) {
		require.NoError(f.t, f.DeleteItem(f.t.Context(), conversation, history[1].ID))
	}
	for name, test := range map[string]struct {
		// foundIn is the conversation that the sources name.
		foundIn string
		remove  func(f *promptFixture, ancestor string)
	}{
		"an ancestor":       {conversation, func(f *promptFixture, id string) { f.exec(`DELETE FROM responses WHERE id = $1`, id) }},
		"an item":           {conversation, deleteItem},
		"a referenced item": {"", deleteItem},
		"the conversation": {conversation, func(f *promptFixture, _ string) {
			require.NoError(f.t, f.DeleteConversation(f.t.Context(), "t", conversation))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newPromptFixture(t)
			require.NoError(t, f.CreateConversation(t.Context(), "t", &store.Conversation{ID: conversation}, history))
			thread := chainOf(accept(t, f.Store))
			thread.AddItems(test.foundIn, history)
			f.end(f.mustAccept(newTurnAfter(thread, history, nil)))
			require.Zero(t, f.eraseHistories(time.Minute), "it is kept for the next turn")

			queued := f.mustAccept(newTurnAfter(thread, history, nil))
			test.remove(f, thread.ID)
			require.Zero(t, f.eraseHistories(2*time.Hour))
			f.requirePrompt(queued)

			// This turn read its history before the deletion, and is accepted after it.
			late := f.mustAccept(newTurnAfter(thread, history, nil))
			f.end(queued)
			require.Equal(t, 1, f.eraseHistories(time.Minute))
			f.requirePrompt(late)
			f.end(late)
			require.Equal(t, 1, f.eraseHistories(time.Minute))
			require.Zero(t, f.count(`prompt_chunks`)+f.count(`prompt_sources`))
		})
	}
}

func TestAnIdleHistoryIsErasedAndWrittenAgainForTheNextTurn(t *testing.T) {
	t.Parallel()
	f := newPromptFixture(t)
	thread, history := chainOf(accept(t, f.Store)), noisyItems(4, 5000)
	f.end(f.mustAccept(newTurnAfter(thread, history, nil)))
	require.Equal(t, 1, f.eraseHistories(2*time.Hour))
	f.requirePrompt(f.mustAccept(newTurnAfter(thread, history, nil)))
}

func TestAnAcceptWhoseHistoryIsErasedUnderItWritesTheHistoryAgain(t *testing.T) {
	t.Parallel()
	f := newPromptFixture(t)
	thread, history := chainOf(accept(t, f.Store)), noisyItems(4, 5000)
	f.end(f.mustAccept(newTurnAfter(thread, history, nil)))

	f.exec(`BEGIN; DELETE FROM prompt_histories`)
	a := newTurnAfter(thread, history, nil)
	var group errgroup.Group
	group.Go(func() error { return f.Accept(t.Context(), a) })
	require.Eventually(t, func() bool {
		return f.count(`pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))`) > 0
	}, 20*time.Second, 10*time.Millisecond)
	f.exec(`COMMIT`)
	require.NoError(t, group.Wait())
	f.requirePrompt(a)
}
