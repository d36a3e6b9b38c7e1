package gateway_test

import (
	"fmt"
	"math"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/store"
)

// within returns the fields of a request in a conversation.
func within(conversation, fields string) string {
	return fmt.Sprintf(`"conversation":%q,%s`, conversation, fields)
}

func message(id, text string) events.Item {
	return events.Item{
		Type: events.Message, ID: id, Status: events.Completed, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: text}},
	}
}

func (f fixture) newConversation(items ...events.Item) string {
	f.t.Helper()
	c, err := f.CreateConversation(f.t.Context(), f.tenant, nil, items)
	require.NoError(f.t, err)
	return c.ID
}

func (f fixture) addItems(conversation string, items ...events.Item) []events.Item {
	f.t.Helper()
	added, err := f.AddItems(f.t.Context(), f.tenant, conversation, items)
	require.NoError(f.t, err)
	return added
}

func (f fixture) listItems(conversation string) []events.Item {
	f.t.Helper()
	items, err := f.Store.Items(f.t.Context(), conversation, store.ItemRange{To: math.MaxInt32, Limit: 100})
	require.NoError(f.t, err)
	return items
}

func TestATurnJoinsItsConversationWhenItEnds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	c := f.newConversation(message("", "start"))
	running := f.accept(within(c, `"input":"q1"`))
	f.addItems(c, message("", "meanwhile"))
	require.Equal(t, []string{"start", "meanwhile"}, texts(f.listItems(c)))

	f.finish(running, "stop", say("a1"))
	require.Equal(t, []string{"start", "meanwhile", "q1", "a1", "q2"}, f.prompt(within(c, `"input":"q2"`)))
	// A branch from the response has only what that response saw.
	require.Equal(t, []string{"start", "q1", "a1", "branch"}, f.prompt(after(running, "branch")))

	require.NoError(t, f.Store.DeleteConversation(t.Context(), f.tenant, c))
	require.Equal(t, "conversation_not_found", f.refusal(after(running, "branch"), http.StatusNotFound).Code)
}

func TestAConversationIsLockedUntilItsResponseEnds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	c := f.newConversation()
	running := f.accept(within(c, `"input":"q1"`))
	_, err := f.Accept(t.Context(), f.prepare(within(c, `"input":"q2"`)), false, nil)
	problem := requireProblem(t, err, http.StatusConflict)
	require.Equal(t, "conversation_locked", problem.Code)
	require.Contains(t, problem.Message, running)

	// This output could be for a call that the running response is about to make.
	earlyOutput := within(c, inputList(callOutput))
	f.refusal(earlyOutput, http.StatusConflict)

	f.finish(running, "stop", say("a1"))
	f.refusal(earlyOutput, http.StatusBadRequest)
	f.accept(within(c, `"input":"q2"`))
	require.Equal(t, 2, f.storedResponses())
}

func TestARequestLosesIfItsConversationChangedAfterItWasRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for name, change := range map[string]func(conversation string){
		"another replica locks it": func(c string) { f.replica().accept(within(c, `"input":"rival"`)) },
		"an item is added":         func(c string) { f.addItems(c, message("", "new")) },
	} {
		c := f.newConversation()
		prepared := f.prepare(within(c, `"input":"q"`))
		change(c)
		before := f.storedResponses()
		_, err := f.Accept(t.Context(), prepared, false, nil)
		require.Equal(t, "conversation_locked", requireProblem(t, err, http.StatusConflict).Code, name)
		require.Equal(t, before, f.storedResponses(), name)
	}
}

func TestAnIDIsUsedOnceInAConversation(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	elsewhere := f.exchange(`"input":"q"`, "quoted").Output[0].ID
	c := f.newConversation(message("same", "first"), message("same", "second"))
	added := f.addItems(c, message("same", "third"))
	f.exchange(within(c, inputList(reference("same"), reference(elsewhere), userMessage("same", "fourth"))), "a")

	items := f.listItems(c)
	require.Equal(t, []string{"first", "second", "third", "quoted", "fourth", "a"}, texts(items))
	require.Equal(t, "same", items[0].ID)
	require.Equal(t, added[0].ID, items[2].ID)
	require.Equal(t, elsewhere, items[3].ID)
}

func TestUnpairedCallsInAConversationDoNotBlockLaterTurns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	call := events.Item{Type: events.FunctionCall, Status: events.Completed, CallID: "c", Name: "tide", Arguments: "{}"}
	orphan := events.Item{Type: events.FunctionCallOutput, Status: events.Completed, CallID: "gone", Output: &events.CallOutput{Text: "low"}}
	c := f.newConversation(message("", "q1"), orphan, call)
	// The last call can still be answered, and must be.
	require.Contains(t, f.refusal(within(c, `"input":"q2"`), http.StatusBadRequest).Message, "No output was given")
	require.Len(t, f.prompt(within(c, inputList(callOutput))), 3)

	f.addItems(c, message("", "q2"))
	require.Equal(t, []string{"q1", "q2", "q3"}, f.prompt(within(c, `"input":"q3"`)))
	require.Len(t, f.listItems(c), 4)
}
