package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// smallBudget has 4 MiB for large uploads, 8 MiB for large work and 4 MiB for large replies.
const smallBudget = "--api-memory=28"

// beginUpload sends the headers of a 5 MB request, and returns a reader of what the server answers.
func beginUpload(t *testing.T, server *rig.Process, path string) *bufio.Reader {
	conn, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5000000\r\nExpect: 100-continue\r\n\r\n", path)
	require.NoError(t, err)
	return bufio.NewReader(conn)
}

func readReply(t *testing.T, from *bufio.Reader) rig.Reply {
	reply, err := http.ReadResponse(from, nil)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return rig.Reply{Status: reply.StatusCode, Header: reply.Header, Body: body}
}

func TestStalledUploadsGiveWayAndDelayNoSmallRequest(t *testing.T) {
	t.Parallel()
	server, _, _ := serve(t, sayOK, smallBudget)
	first := beginUpload(t, server, "/v1/responses")
	require.Equal(t, http.StatusContinue, readReply(t, first).Status, "the first has the memory")
	assert.Equal(t, events.Completed, server.Create(rig.Ask("hello")).Status)

	// Each of these that gets the memory keeps it for 2 s, so some must wait in vain.
	var later []*bufio.Reader
	for _, path := range []string{"/v1/responses", "/v1/chat/completions", "/v1/messages"} {
		for range 2 {
			replies := beginUpload(t, server, path)
			later = append(later, replies)
		}
	}
	interrupted := readReply(t, first)
	assert.Equal(t, http.StatusTooManyRequests, interrupted.Status)
	assert.Contains(t, interrupted.Fault().Message, "too slowly")

	refused := 0
	for _, replies := range later {
		reply := readReply(t, replies)
		if reply.Status != http.StatusContinue {
			refused++
			assert.Equal(t, http.StatusTooManyRequests, reply.Status)
			assert.Equal(t, "1", reply.Header.Get("Retry-After"))
			assert.Equal(t, "rate_limit_error", reply.Fault().Type)
		}
	}
	assert.Positive(t, refused, "some were refused before their bodies were asked for")
}

func TestWorkThatIsLargerThanTheBudgetSucceedsAlone(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("word ", 15_000)
	server, _, _ := serve(t, func(call *testkit.Call) {
		call.Say(text, text, text, text)
		call.Finish("stop", 4)
	}, smallBudget)

	first := server.Stream(rig.Ask(strings.Repeat(text, 15), streamed)).End()
	assert.Equal(t, first.Output, server.Replay(first.ID).End().Output)
	second := server.Create(rig.Ask("more", fmt.Sprintf(`"previous_response_id":%q`, first.ID)))
	assert.Equal(t, second.Output, server.Get(second.ID).Output)

	type completion struct {
		Choices []struct{ Message struct{ Content string } }
	}
	chat := fmt.Sprintf(`{"model":%q,"n":3,"messages":[{"role":"user","content":"hello"}]}`, testkit.Model)
	choices := rig.OK[completion](server.Client, http.MethodPost, "/v1/chat/completions", chat).Choices
	require.Len(t, choices, 3)
	for _, choice := range choices {
		assert.Len(t, choice.Message.Content, 4*len(text))
	}
}

func TestALargeUnstreamedReplyIsWholeInEveryDialect(t *testing.T) {
	t.Parallel()
	first, second := strings.Repeat("one ", 75_000), "two"
	server, _, _ := serve(t, func(call *testkit.Call) {
		call.Think("hm")
		call.Say(first, second)
		call.Finish("stop", 3)
	}, smallBudget)
	// The calls are not stored, so their logs are hidden by the time that they are read again.
	body := fmt.Sprintf(`{"model":%q,"max_tokens":1000000,"messages":[{"role":"user","content":"hello"}]}`, testkit.Model)

	chat := rig.OK[struct {
		Choices []struct {
			Message      struct{ Content string }
			FinishReason string `json:"finish_reason"`
		}
		Usage struct {
			CompletionTokens int `json:"completion_tokens"`
		}
	}](server.Client, http.MethodPost, "/v1/chat/completions", body)
	require.Len(t, chat.Choices, 1)
	assert.Equal(t, first+second, chat.Choices[0].Message.Content)
	assert.Equal(t, "stop", chat.Choices[0].FinishReason)
	assert.Equal(t, 3, chat.Usage.CompletionTokens)

	message := rig.OK[struct {
		Content    []struct{ Text string }
		StopReason string `json:"stop_reason"`
	}](server.Client, http.MethodPost, "/v1/messages", body)
	require.NotEmpty(t, message.Content)
	assert.Equal(t, first+second, message.Content[len(message.Content)-1].Text)
	assert.Equal(t, "end_turn", message.StopReason)
}

func TestHeadersHaveALimit(t *testing.T) {
	t.Parallel()
	server, _, _ := serve(t, sayOK)
	for size, status := range map[int]int{60_000: http.StatusOK, 80_000: http.StatusRequestHeaderFieldsTooLarge} {
		assert.Equal(t, status, server.With("X-Long", strings.Repeat("a", size)).Do(http.MethodGet, "/v1/models", "").Status)
	}
}

func TestAnAuditsLaterPagesEqualThoseOfANewAudit(t *testing.T) {
	t.Parallel()
	server, _, fleet := serve(t, func(call *testkit.Call) {
		call.Think("hm")
		call.Say(strings.Split(strings.Repeat("word,", 300), ",")...)
		call.Finish("stop", 301)
	})
	path := "/v1/responses/" + server.Create(rig.Ask("hello")).ID
	other := fleet.Start("api")
	const later = "/audit?after=99&limit=150"
	fresh := other.Do(http.MethodGet, path+later, "")
	require.Equal(t, http.StatusOK, fresh.Status)

	require.Equal(t, http.StatusOK, server.Do(http.MethodGet, path+"/audit?limit=100", "").Status)
	assert.Equal(t, string(fresh.Body), string(server.Do(http.MethodGet, path+later, "").Body))
	assert.Contains(t, string(server.Do(http.MethodGet, path+"/audit?after=249", "").Body), `"has_more":false`)
	assert.Contains(t, string(server.Do(http.MethodGet, path+"/audit?after=9999", "").Body), `"deltas":[]`)

	require.Equal(t, http.StatusOK, other.Do(http.MethodDelete, path, "").Status)
	assert.Equal(t, http.StatusNotFound, server.Do(http.MethodGet, path+later, "").Status)
}
