package store_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

func TestAcceptStoresEachFieldInItsColumn(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	a := newAccepted()
	a.Partition, a.FoldVersion, a.Grace = 5, 7, 1500*time.Millisecond
	a.Input, a.Aliases = []events.Item{{Type: events.Message, ID: "mine"}}, []string{"mine", "mine"}
	a.Key = &store.IdempotencyKey{Key: []byte("key"), Body: []byte("body")}
	metadata := map[string]string{"a": "1", "b": "2"}
	a.Prompt.Request = events.Request{Model: "m", Background: true, PreviousResponseID: "resp_before", Metadata: metadata}
	require.NoError(t, s.Accept(t.Context(), a))

	records, err := s.Records(t.Context(), store.Filter{IDs: []string{a.ID}})
	require.NoError(t, err)
	require.Equal(t, []*store.Record{{
		ID: a.ID, Tenant: "t", FoldVersion: 7, Request: a.Prompt.Request,
		Log: []store.LogRow{{
			EventCount: 1, Deltas: []events.Delta{{Kind: events.KindClock, Time: a.CreatedAt.Unix()}}, Events: []events.Event{event(0)},
		}},
		Projection: store.Projection{
			Model: "m", Background: true, PreviousID: "resp_before", CreatedAt: a.CreatedAt.Unix(),
			MetadataDigests: store.MetadataDigests(metadata), Status: events.Queued, Live: true,
		},
	}}, records)
	require.Equal(t, "5 t", testkit.Query[string](t, url, `SELECT concat_ws(' ', partition, keyed, conversation_id) FROM responses`))
	require.Equal(t, "5 m t 1500", testkit.Query[string](t, url, `SELECT concat_ws(' ', partition, model, background, grace_ms) FROM live`))
	require.Equal(t, events.Encode(a.Prompt), testkit.Query[[]byte](t, url, `SELECT prompt FROM live`))

	turns, err := s.TurnsWithAliases(t.Context(), "t", []string{"mine"})
	require.NoError(t, err)
	require.Len(t, turns, 1)
	require.Equal(t, "mine", turns[0].Input[0].ID)

	id, body, err := s.KeyedResponse(t.Context(), a.Key.Key)
	require.NoError(t, err)
	require.Equal(t, a.ID, id)
	require.Equal(t, a.Key.Body, body)
}

func TestATakenKeyFailsOnlyItsOwnAccept(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	errs := make([]error, 40)
	var accepts sync.WaitGroup
	for i := range errs {
		a := newAccepted()
		if i%2 == 1 {
			a.Key = &store.IdempotencyKey{Key: []byte("shared"), Body: []byte("body")}
		}
		accepts.Go(func() { errs[i] = s.Accept(t.Context(), a) })
	}
	accepts.Wait()
	for i, err := range errs {
		require.True(t, err == nil || i%2 == 1 && store.IsBadData(err), "accept %d: %v", i, err)
	}
	require.Equal(t, len(errs)/2+1, testkit.Query[int](t, url, `SELECT count(*) FROM responses`))
}

// newConversation stores a conversation that has one item, "first".
func newConversation(t *testing.T, s *store.Store) string {
	c := &store.Conversation{ID: testkit.Name(), CreatedAt: time.Now()}
	require.NoError(t, s.CreateConversation(t.Context(), "t", c, []events.Item{{Type: events.Message, ID: "first"}}))
	return c.ID
}

// newTurn returns a response that read a conversation at this length. Its input is one item, "question".
func newTurn(conversation string, length int) *store.Accepted {
	a := newAccepted()
	a.Prompt.Request.Conversation = conversation
	a.Turn = &store.ConversationLock{Length: length, Input: []events.Item{{Type: events.Message, ID: "question"}}}
	a.Aliases = []string{"question"}
	a.Key = &store.IdempotencyKey{Key: []byte(a.ID), Body: []byte("body")}
	return a
}

func TestAnAcceptThatCannotLockItsConversationWritesNothing(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	conversation := newConversation(t, s)
	require.ErrorIs(t, s.Accept(t.Context(), newTurn("missing", 1)), store.ErrConversationMoved)
	require.ErrorIs(t, s.Accept(t.Context(), newTurn(conversation, 0)), store.ErrConversationMoved, "it has grown")
	winner := newTurn(conversation, 1)
	require.NoError(t, s.Accept(t.Context(), winner))
	require.ErrorIs(t, s.Accept(t.Context(), newTurn(conversation, 1)), store.ErrConversationMoved, "it is locked")

	for _, table := range []string{"live", "log_hot", "item_aliases", "idempotency_keys", "conversations"} {
		require.Equal(t, []string{winner.ID}, testkit.Query[[]string](t, url, `SELECT array_agg(response_id) FROM `+table), table)
	}
	stored := testkit.Query[[]string](t, url, `SELECT array_agg(concat_ws(' ', id, conversation_id, conversation_length)) FROM responses`)
	require.Equal(t, []string{winner.ID + " " + conversation + " 1"}, stored)
}
