package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

// everyTable is the content of the tables that a commit writes.
const everyTable = `
	SELECT concat(
		ARRAY(SELECT t FROM responses t ORDER BY t), ARRAY(SELECT t FROM live t ORDER BY t), ARRAY(SELECT t FROM log t ORDER BY t),
		ARRAY(SELECT t FROM response_items t ORDER BY t), ARRAY(SELECT t FROM webhook_outbox t ORDER BY t),
		ARRAY(SELECT t FROM conversations t ORDER BY t), ARRAY(SELECT t FROM conversation_items t ORDER BY t)
	)`

func TestACommitWithEveryStepWritesAllOrNothing(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	leases := renew(t, s, "a")
	conversation := newConversation(t, s)
	turn := newTurn(conversation, 1)
	require.NoError(t, s.Accept(t.Context(), turn))

	start := write(accept(t, s), leases[0], 1)
	start.Attempt = &store.Attempt{Number: 2, Running: true, Dequeued: true}
	answer := events.Item{Type: events.Message, ID: "answer", Status: events.Completed}
	end := write(turn.ID, leases[1], 1)
	end.Items = map[int]events.Item{0: answer}
	end.End = &store.End{
		Response: &events.Response{ID: turn.ID, Status: events.Completed, Output: []events.Item{answer}},
		Rule:     "the rule",
		Webhook:  new("endpoint"),
		Earlier:  new(store.ShortLog).Add(end.Deltas, write(turn.ID, leases[1], 0).Events),
	}
	end.End.Response.Conversation = events.NewResponse(turn.ID, 0, &turn.Prompt.Request).Conversation

	before := testkit.Query[string](t, url, everyTable)
	stale := start
	stale.Lease.Epoch--
	require.ErrorIs(t, s.Commit(t.Context(), []store.Write{stale, end}), store.ErrFenced)
	require.Equal(t, before, testkit.Query[string](t, url, everyTable), "one lost lease stops the whole batch")

	testkit.Exec(t, url, `UPDATE live SET cancel = 'asked' WHERE response_id = $1`, turn.ID)
	require.Equal(t, &store.Overtaken{IDs: []string{turn.ID}}, s.Commit(t.Context(), []store.Write{start, end}))
	testkit.Exec(t, url, `UPDATE live SET cancel = NULL`)
	require.Equal(t, before, testkit.Query[string](t, url, everyTable), "so does one ordered cancel")

	require.NoError(t, s.Commit(t.Context(), []store.Write{start, end}))
	for sql, want := range map[string][]string{
		`(response_id, attempt, running, resume) FROM live`:                  {"(" + start.ID + ",2,t,)"},
		`(status, rule, event_count, sealed) FROM responses ORDER BY status`: {`(completed,"the rule",2,t)`, "(in_progress,,,f)"},
		`(response_id, first_sequence) FROM log_hot ORDER BY 1`:              {"(" + start.ID + ",0)", "(" + start.ID + ",1)"},
		`(response_id, first_sequence, event_count) FROM log_sealed`:         {"(" + turn.ID + ",0,2)"},
		`(response_id, output_index, type, status) FROM response_items`:      {"(" + turn.ID + ",0,message,completed)"},
		`(response_id, endpoint, status) FROM webhook_outbox`:                {"(" + turn.ID + ",endpoint,completed)"},
		`(length, response_id, staged_ids, staged_items) FROM conversations`: {"(3,,,)"},
		`(position, encode(item_id, 'escape')) FROM conversation_items ORDER BY position`: {
			"(0,first)", "(1,question)", "(2,answer)",
		},
	} {
		require.Equal(t, want, testkit.Query[[]string](t, url, `SELECT ARRAY(SELECT `+sql+`)::text[]`), sql)
	}
}
