package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/store"
)

// after returns the fields of a request that builds on a response.
func after(id, input string) string {
	return fmt.Sprintf(`"previous_response_id":%q,"input":%q`, id, input)
}

// inputList returns the input field for items that are written as JSON.
func inputList(items ...string) string { return `"input":[` + strings.Join(items, ",") + `]` }

func reference(id string) string { return fmt.Sprintf(`{"type":"item_reference","id":%q}`, id) }

func userMessage(id, text string) string {
	return fmt.Sprintf(`{"id":%q,"role":"user","content":%q}`, id, text)
}

const (
	wholeCall  = `{"type":"function_call","call_id":"c","name":"tide","arguments":"{}"}`
	cutCall    = `{"type":"function_call","call_id":"c","name":"tide","arguments":"{","status":"incomplete"}`
	callOutput = `{"type":"function_call_output","call_id":"c","output":"high"}`
)

func TestAPromptHasEveryAncestorsTurnInOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.exchange(`"input":"q1"`, "a1")
	second := f.exchange(after(first.ID, "q2"), "a2")
	require.Equal(t, []string{"q1", "a1", "q2", "a2", "q3"}, f.prompt(after(second.ID, "q3")))
	require.Equal(t, []string{"q1", "a1", "branch"}, f.prompt(after(first.ID, "branch")))

	own, err := f.InputItems(t.Context(), f.tenant, second.ID)
	require.NoError(t, err)
	require.Equal(t, []string{"q2"}, texts(own))
}

func TestAPreviousResponseMustExistWithItsAncestorsAndHaveEnded(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, id := range []string{"nonsense", events.ResponseID(1, [12]byte{})} {
		require.Equal(t, "previous_response_not_found", f.refusal(after(id, "q"), http.StatusNotFound).Code)
	}
	first := f.exchange(`"input":"q1"`, "a1")
	second := f.accept(after(first.ID, "q2"))
	require.Contains(t, f.refusal(after(second, "q3"), http.StatusBadRequest).Message, "has not ended yet")

	f.finish(second, "stop", say("a2"))
	require.NoError(t, f.Store.SoftDelete(t.Context(), f.tenant, first.ID))
	require.Contains(t, f.refusal(after(second, "q3"), http.StatusNotFound).Message, first.ID)
}

func TestAnIncompleteResponseIsContinuedOnlyWithoutNewInput(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	cut := f.finish(f.accept(`"input":"q"`), "length", say("half"))
	whole := f.exchange(`"input":"q"`, "all")
	require.True(t, f.prepare(after(cut.ID, "")).Prompt.Continue)
	require.False(t, f.prepare(after(cut.ID, "more")).Prompt.Continue)
	require.False(t, f.prepare(after(whole.ID, "")).Prompt.Continue)
}

func TestEveryWholeCallNeedsOneOutput(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	question := userMessage("", "q")
	require.Len(t, f.prompt(inputList(question, wholeCall, callOutput)), 3)
	require.Equal(t, []string{"q"}, f.prompt(inputList(question, cutCall)))
	for complaint, fields := range map[string]string{
		"No output was given":   inputList(question, wholeCall),
		"has no call before it": inputList(question, callOutput),
		"repeats an output":     inputList(question, wholeCall, callOutput, callOutput),
		"is incomplete":         inputList(question, cutCall, callOutput),
		"'input' is required":   inputList(cutCall),
	} {
		require.Contains(t, f.refusal(fields, http.StatusBadRequest).Message, complaint)
	}
}

func TestAReferenceFindsAnItemWhereverItIsStored(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exchange(inputList(userMessage("mine", "older")), "a")
	response := f.exchange(inputList(userMessage("mine", "chosen id"), userMessage("", "derived id")), "output")
	input, err := f.InputItems(t.Context(), f.tenant, response.ID)
	require.NoError(t, err)
	f.newConversation(message("listed", "in a conversation"))

	fields := inputList(reference(response.Output[0].ID), reference("mine"), reference(input[1].ID), reference("listed"))
	require.Equal(t, []string{"output", "chosen id", "derived id", "in a conversation"}, f.prompt(fields))
	require.Equal(t, "item_not_found", f.refusal(inputList(reference("unknown")), http.StatusNotFound).Code)
}

func TestAReferenceMeansTheOriginalItemAndAddsItOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.exchange(`"input":"q"`, "original")
	answer := first.Output[0].ID
	f.exchange(inputList(userMessage(answer, "edited"), userMessage("beside", "beside it")), "a")
	require.Equal(t, []string{"original", "beside it"}, f.prompt(inputList(reference(answer), reference("beside"))))

	fields := fmt.Sprintf(`"previous_response_id":%q,`, first.ID) + inputList(reference(answer), userMessage("", "next"))
	require.Equal(t, []string{"q", "original", "next"}, f.prompt(fields))
}

func TestDeletingAResponseBreaksTheReferencesToItsItems(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	source := f.exchange(`"input":"q"`, "quoted")
	user := f.exchange(inputList(reference(source.Output[0].ID), userMessage("", "own")), "a")
	require.Equal(t, []string{"quoted", "own", "a", "next"}, f.prompt(after(user.ID, "next")))

	require.NoError(t, f.Store.SoftDelete(t.Context(), f.tenant, source.ID))
	require.Equal(t, "item_not_found", f.refusal(after(user.ID, "next"), http.StatusNotFound).Code)
	input, err := f.InputItems(t.Context(), f.tenant, user.ID)
	require.NoError(t, err)
	require.Equal(t, []string{"own"}, texts(input))
}

func TestEncryptedReasoningIsReadByAnyReplicaForItsTenantOnly(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	thought := events.Delta{Kind: events.KindReasoning, Text: "a secret"}
	plain := f.finish(f.accept(`"input":"q"`), "stop", thought, say("a"))
	require.Empty(t, plain.Output[0].Encrypted)

	response := f.finish(f.accept(`"input":"q","include":["reasoning.encrypted_content"]`), "stop", thought, say("a"))
	encrypted := response.Output[0].Encrypted
	sendBack := func(content string) string {
		return inputList(userMessage("", "q"), fmt.Sprintf(`{"type":"reasoning","encrypted_content":%q}`, content))
	}
	require.Equal(t, []string{"q", "a secret"}, f.replica().prompt(sendBack(encrypted)))
	require.Empty(t, f.prepare(after(response.ID, "next")).Prompt.Items[1].Encrypted, "a prompt needs only the plain text")

	require.Equal(t, "invalid_encrypted_content", f.stranger().refusal(sendBack(encrypted), http.StatusBadRequest).Code)
	require.Equal(t, "input[1].encrypted_content", f.refusal(sendBack(encrypted+"AAAA"), http.StatusBadRequest).Param)
}

func TestATenantFindsNothingOfAnothers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	response := f.exchange(inputList(userMessage("mine", "q")), "a")
	conversation := f.newConversation(message("listed", "q"))
	stranger := f.stranger()
	for _, fields := range []string{
		after(response.ID, "q"),
		within(conversation, `"input":"q"`),
		inputList(reference(response.Output[0].ID)),
		inputList(reference("mine")),
		inputList(reference("listed")),
	} {
		require.NotEmpty(t, f.prompt(fields))
		stranger.refusal(fields, http.StatusNotFound)
	}
	_, err := f.InputItems(t.Context(), stranger.tenant, response.ID)
	require.ErrorIs(t, err, store.ErrNotFound)
	_, err = f.CreateConversation(t.Context(), stranger.tenant, nil, []events.Item{{Type: events.ItemReference, ID: "listed"}})
	requireProblem(t, err, http.StatusNotFound)
}

func TestTheFoldIsToldTheCallIDsOfTheHistory(t *testing.T) {
	t.Parallel()
	ids := newFixture(t).prepare(inputList(userMessage("u", "q"), wholeCall, callOutput)).Prompt.Request.EarlierCallIDs
	require.True(t, ids.Contains("c"))
	require.False(t, ids.Contains("d"))
}
