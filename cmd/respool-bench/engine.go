package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"respool/events"
)

const model = "synthetic"

// An order is what a prompt asks of the synthetic engine.
type order struct {
	tokens int
	gap    time.Duration
	// english asks for words in place of tokens that carry their index and send time.
	english bool
}

func (o order) String() string {
	return fmt.Sprintf("tokens=%d gap=%d english=%t", o.tokens, o.gap, o.english)
}

var orderPattern = regexp.MustCompile(`tokens=(\d+) gap=(\d+) english=(\w+)`)

// prose is the project's own licence, as English that every checkout has.
var prose = sync.OnceValue(func() []string {
	text, _ := os.ReadFile("LICENSE") // disk reports a missing file
	return strings.Fields(string(text))
})

func serveEngine(ctx context.Context, address string) error {
	mux := engineRoutes("bench", generate(chatStream))
	mux.HandleFunc("POST /v1/responses", generate(responsesStream))
	return serveUntilDone(ctx, address, mux)
}

// engineRoutes returns the routes that respool needs of an engine. The owner tells it the engine's kind.
func engineRoutes(owner string, chat http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"object":"list","data":[{"id":%q,"object":"model","created":1,"owned_by":%q}]}`, model, owner)
	})
	mux.Handle("POST /v1/chat/completions", chat)
	return mux
}

// A format writes a stream's opening, and returns functions that write each token and the ending.
type format func(w io.Writer) (token func(text []byte), end func(tokens int))

func generate(begin format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut body contains no order
		match := orderPattern.FindSubmatch(body)
		if match == nil {
			http.Error(w, "the prompt contains no order", http.StatusBadRequest)
			return
		}
		tokens, _ := strconv.Atoi(string(match[1]))
		gap, _ := strconv.Atoi(string(match[2]))
		english, firstWord := string(match[3]) == "true", rand.IntN(500)
		w.Header().Set("Content-Type", "text/event-stream")
		token, end := begin(w)
		control, began := http.NewResponseController(w), time.Now()
		var text []byte
		for i := range tokens {
			time.Sleep(time.Until(began.Add(time.Duration(i * gap))))
			if english {
				quoted := events.JSON(" " + prose()[(firstWord+i)%len(prose())])
				text = quoted[1 : len(quoted)-1]
			} else {
				text = strconv.AppendInt(append(text[:0], ' '), int64(i), 10)
				text = strconv.AppendInt(append(text, ':'), time.Now().UnixMicro(), 10)
			}
			token(text)
			if err := control.Flush(); err != nil {
				return
			}
		}
		end(tokens)
	}
}

func chatStream(w io.Writer) (func([]byte), func(int)) {
	head := fmt.Sprintf(`data: {"id":"chatcmpl-%016x","object":"chat.completion.chunk","created":%d,"model":%q,"choices":[`,
		rand.Uint64(), time.Now().Unix(), model)
	line := []byte(head + `{"index":0,"delta":{"content":"`)
	start := len(line)
	return func(text []byte) {
			line = append(append(line[:start], text...), `"},"finish_reason":null}]}`+"\n\n"...)
			_, _ = w.Write(line) // the flush reports a client that has gone
		}, func(tokens int) {
			fmt.Fprintf(w, `%s{"index":0,"delta":{},"finish_reason":"stop"}]}`+"\n\n", head)
			fmt.Fprintf(w, `%s],"usage":{"prompt_tokens":9,"completion_tokens":%d,"total_tokens":%d}}`+"\n\ndata: [DONE]\n\n",
				head, tokens, tokens+9)
		}
}

// responsesStream is for peers that want a Responses upstream.
func responsesStream(w io.Writer) (func([]byte), func(int)) {
	sequence, zero := 0, new(0)
	send := func(p events.Payload) {
		p.Sequence = sequence
		sequence++
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", p.Type, events.JSON(p))
	}
	response := events.NewResponse(fmt.Sprintf("resp_%016x", rand.Uint64()), time.Now().Unix(), &events.Request{Model: model})
	item := events.Item{
		Type: events.Message, ID: fmt.Sprintf("msg_%016x", rand.Uint64()),
		Status: events.InProgress, Role: events.Assistant, Content: []events.Part{},
	}
	send(events.Payload{Type: events.ResponseCreated, Response: &response})
	send(events.Payload{Type: events.ResponseInProgress, Response: &response})
	send(events.Payload{Type: events.ItemAdded, OutputIndex: zero, Item: &item})
	send(events.Payload{
		Type: events.PartAdded, ItemID: item.ID, OutputIndex: zero, ContentIndex: zero, Part: &events.Part{Type: events.OutputText},
	})
	var whole []byte
	return func(text []byte) {
			fmt.Fprintf(w, "event: %[1]s\ndata: "+`{"type":"%[1]s","sequence_number":%d,"item_id":"%s",`+
				`"output_index":0,"content_index":0,"delta":"%s","logprobs":[]}`+"\n\n",
				events.TextDelta, sequence, item.ID, text)
			sequence++
			whole = append(whole, text...)
		}, func(tokens int) {
			part := events.Part{Type: events.OutputText, Text: string(whole)}
			item.Status, item.Content = events.Completed, []events.Part{part}
			response.Status, response.Output = events.Completed, []events.Item{item}
			response.Usage = &events.Usage{InputTokens: 9, OutputTokens: tokens, TotalTokens: tokens + 9}
			send(events.Payload{Type: events.TextDone, ItemID: item.ID, OutputIndex: zero, ContentIndex: zero, Text: &part.Text})
			send(events.Payload{Type: events.PartDone, ItemID: item.ID, OutputIndex: zero, ContentIndex: zero, Part: &part})
			send(events.Payload{Type: events.ItemDone, OutputIndex: zero, Item: &item})
			send(events.Payload{Type: events.ResponseCompleted, Response: &response})
		}
}
