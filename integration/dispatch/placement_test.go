package dispatch

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestInAMixedPoolAStreamWaitsForTheKindThatBeganIt(t *testing.T) {
	t.Parallel()
	board := newSwitchboard(t)
	engines := board.engines("llamacpp", "sglang")
	d := serve(t, 1, engines)
	stream := d.Stream(rig.Ask("stream", streamed))
	first := board.expect("stream")
	first.say("one")
	stream.Until(events.TextDelta)

	origin := map[string]*testkit.Engine{"llamacpp": engines[0], "sglang": engines[1]}[first.kind]
	origin.Loading.Store(true)
	first.drop()
	d.awaitState(origin, "down")
	// The other engine is free all this time, and the stream that waits does not keep it from other work.
	others := enqueue(d.Client, "other", 2)
	require.Equal(t, []string{"other0", "other1"}, board.answer(len(others)))

	origin.Loading.Store(false)
	second := board.expect("stream")
	require.Equal(t, first.kind, second.kind)
	second.finish("one", " two")
	requireAnswer(t, "one two", stream.End())
}

func TestInAMixedPoolARequestWaitsForAnEngineWithItsFeatures(t *testing.T) {
	t.Parallel()
	board := newSwitchboard(t)
	d := serve(t, 1, board.engines("vllm", "library")) // Ollama calls itself "library", and has no min_p
	picky := enqueue(d.Client, "picky", 2, `"min_p":0.1`)
	first := board.expect("picky0")
	plain := enqueue(d.Client, "plain", 1)
	board.expect("plain0").finish("ok")
	requireAllOK(d.Client, plain)

	first.finish("ok")
	second := board.expect("picky1")
	second.finish("ok")
	require.Equal(t, []string{"vllm", "vllm"}, []string{first.kind, second.kind})
	requireAllOK(d.Client, picky)
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A chat is one client's exchange with the model.
type chat struct {
	history []message
	lastID  string
}

// systemPrompt is long, and all chats share it.
var systemPrompt = events.JSON(strings.Repeat("Be brief, and be kind. ", 400))

// A dialect sends a chat's last message, and returns the answer.
type dialect func(client *rig.Client, c *chat) string

func resendResponses(client *rig.Client, c *chat) string {
	body := fmt.Sprintf(`{"model":%q,"instructions":%s,"input":%s}`, testkit.Model, systemPrompt, events.JSON(c.history))
	return client.Create(body).Output[0].Text()
}

func chainResponses(client *rig.Client, c *chat) string {
	fields := []string{fmt.Sprintf(`"instructions":%s`, systemPrompt)}
	if c.lastID != "" {
		fields = append(fields, fmt.Sprintf(`"previous_response_id":%q`, c.lastID))
	}
	response := client.Create(rig.Ask(c.history[len(c.history)-1].Content, fields...))
	c.lastID = response.ID
	return response.Output[0].Text()
}

func resendChatCompletions(client *rig.Client, c *chat) string {
	messages := fmt.Sprintf(`[{"role":"system","content":%s},%s`, systemPrompt, events.JSON(c.history)[1:])
	body := fmt.Sprintf(`{"model":%q,"messages":%s}`, testkit.Model, messages)
	type completion struct{ Choices []struct{ Message message } }
	return rig.OK[completion](client, http.MethodPost, "/v1/chat/completions", body).Choices[0].Message.Content
}

func resendMessages(client *rig.Client, c *chat) string {
	body := fmt.Sprintf(`{"model":%q,"max_tokens":99,"system":%s,"messages":%s}`, testkit.Model, systemPrompt, events.JSON(c.history))
	type reply struct{ Content []struct{ Text string } }
	return rig.OK[reply](client, http.MethodPost, "/v1/messages", body).Content[0].Text
}

func (c *chat) ask(client *rig.Client, send dialect, text string) string {
	c.history = append(c.history, message{Role: "user", Content: text})
	answer := send(client, c)
	c.history = append(c.history, message{Role: "assistant", Content: answer})
	return answer
}

// sayName answers with the engine's name. The input "block" is not answered.
func sayName(name string) func(*testkit.Call) {
	return func(call *testkit.Call) {
		call.Say(name)
		if call.Last("user") == "block" {
			<-call.Gone
			return
		}
		call.Finish("stop", 1)
	}
}

func namedEngines(t *testing.T, count int) (engines []*testkit.Engine) {
	for i := range count {
		engines = append(engines, testkit.NewEngine(t, "vllm", sayName(fmt.Sprint("engine", i))))
	}
	return engines
}

func TestChatsReturnToTheirEnginesAndASharedSystemPromptHerdsNone(t *testing.T) {
	t.Parallel()
	// There is one more chat than engines, so taking the engines in turn would move every chat.
	const engines, chats, turns = 4, 5, 3
	d := serve(t, 4, namedEngines(t, engines))
	for name, send := range map[string]dialect{
		"Responses": resendResponses, "previous_response_id": chainResponses, "Chat": resendChatCompletions, "Messages": resendMessages,
	} {
		var all [chats]chat
		var homes [chats]string
		used := map[string]bool{}
		for i := range all {
			homes[i] = all[i].ask(d.Client, send, fmt.Sprint("This is chat ", i, " in ", name))
			used[homes[i]] = true
		}
		require.Len(t, used, engines, name)
		for turn := 1; turn < turns; turn++ {
			for i := range all {
				require.Equal(t, homes[i], all[i].ask(d.Client, send, "Go on."), "%s: turn %d of chat %d", name, turn, i)
			}
		}
	}
}

func TestAChatDoesNotWaitForEverForItsWarmEngine(t *testing.T) {
	t.Parallel()
	d := serve(t, 1, namedEngines(t, 2))
	var c chat
	home := c.ask(d.Client, chainResponses, "Hello.")
	branch := rig.Ask("block", streamed, fmt.Sprintf(`"instructions":%s,"previous_response_id":%q`, systemPrompt, c.lastID))
	blocker := d.Stream(branch).Until(events.TextDelta)
	require.Contains(t, string(blocker.Seen[len(blocker.Seen)-1].Data), home)

	require.NotEqual(t, home, c.ask(d.Client, chainResponses, "Go on."))
}

func TestAFleetNeedsNoJetStream(t *testing.T) {
	t.Parallel()
	plain, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true})
	require.NoError(t, err)
	plain.Start()
	t.Cleanup(plain.Shutdown)
	require.True(t, plain.ReadyForConnections(testkit.WaitTimeout))

	fleet := rig.NewFleet(t)
	fleet.NATSURL = plain.ClientURL()
	fleet.Start("projector")
	api := fleet.Start("api")
	fleet.Start("worker", "--engine", testkit.NewEngine(t, "vllm", sayOK).URL, "--concurrency", "2")
	requireAllOK(api.Client, enqueue(api.Client, "job", 6))
	requireAnswer(t, "ok", api.Stream(rig.Ask("hi", streamed)).End())
}
