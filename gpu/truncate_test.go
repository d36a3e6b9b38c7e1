package gpu

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
)

// A smallEngine is a scripted engine that refuses a prompt of more than maxMessages messages.
type smallEngine struct {
	t           *testing.T
	maxMessages int
	// canCount makes it count ten tokens for each message.
	canCount bool
	// calls receives the texts of the messages of each request to generate.
	calls chan string
}

func (e smallEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Messages []struct{ Content string } }
	assert.NoError(e.t, json.NewDecoder(r.Body).Decode(&request))
	if r.URL.Path == "/tokenize" {
		if e.canCount {
			fmt.Fprintf(w, `{"count":%d}`, 10*len(request.Messages))
		} else {
			http.NotFound(w, r)
		}
		return
	}
	var texts []string
	for _, message := range request.Messages {
		texts = append(texts, message.Content)
	}
	e.calls <- strings.Join(texts, " ")
	if len(texts) > e.maxMessages {
		http.Error(w, `{"error":{"message":"The prompt is too long."}}`, http.StatusBadRequest)
		return
	}
	_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"content":"ok"}}]}`+"\n\ndata: [DONE]\n\n")
}

func TestTruncationDropsTheOldestTurns(t *testing.T) {
	const whole, lastTwo, last = "rules q1 a1 q2 a2 q3", "rules q2 a2 q3", "rules q3"
	prompt := events.Prompt{Request: events.Request{Truncate: true}}
	for _, text := range strings.Fields(whole) {
		role := map[byte]string{'r': "system", 'q': "user", 'a': "assistant"}[text[0]]
		var item events.Item
		message := fmt.Sprintf(`{"type":"message","role":%q,"content":[{"type":"input_text","text":%q}]}`, role, text)
		require.NoError(t, json.Unmarshal([]byte(message), &item))
		prompt.Items = append(prompt.Items, item)
	}
	for name, c := range map[string]struct {
		maxMessages int
		canCount    bool
		wantCalls   []string
		wantDelta   events.DeltaKind
	}{
		"a prompt that fits":                 {6, false, []string{whole}, events.KindText},
		"one turn for each refusal":          {2, false, []string{whole, lastTwo, last}, events.KindText},
		"only the last refusal is passed on": {1, false, []string{whole, lastTwo, last}, events.KindRefused},
		"a count saves the refused requests": {4, true, []string{lastTwo}, events.KindText},
		"a refusal corrects a hopeful count": {2, true, []string{lastTwo, last}, events.KindText},
	} {
		t.Run(name, func(t *testing.T) {
			calls := make(chan string, 16)
			server := httptest.NewServer(smallEngine{t, c.maxMessages, c.canCount, calls})
			defer server.Close()
			engine, err := New(Config{URL: server.URL, Timeout: time.Minute})
			require.NoError(t, err)

			var kinds []events.DeltaKind
			model := events.Model{Name: "m", Engine: vLLM, Context: 50}
			engine.Generate(t.Context(), model, &prompt, func(d events.Delta) { kinds = append(kinds, d.Kind) }, nil)
			require.Equal(t, []events.DeltaKind{c.wantDelta}, kinds)
			var got []string
			for len(calls) > 0 {
				got = append(got, <-calls)
			}
			require.Equal(t, c.wantCalls, got)
		})
	}
}
