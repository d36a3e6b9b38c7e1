package gpu_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/gpu"
	"respool/projector/fold"
)

// A reciter is a scripted engine with vLLM's routes. It says its tokens, each of
// which has its position as its id, and is as awkward about continuing as it is told to be.
type reciter struct {
	tokens []string
	// noIDs leaves token ids out, and noTokenizer has no routes to show a prompt.
	noIDs, noTokenizer bool
	// trims takes whitespace off the end of a prefill, as many templates do.
	trims bool
	// restarts ignores a prefill, and thinksFirst opens a continuation with a thought.
	restarts, thinksFirst bool
	// stopsAtOnce adds nothing to a prefill.
	stopsAtOnce bool
	// failsOnce answers the second request with an error and [DONE], and refusesSeed answers any request with a seed with a 400.
	failsOnce, refusesSeed bool
	// varies says something else each time that it begins.
	varies bool

	mu sync.Mutex
	// breakAfter is how many chunks the first stream has.
	breakAfter int
	streams    int
	generated  int
}

// The prompt is one token. Text that is no whole token has an id for each byte.
const (
	promptID    = 1000
	endID       = 1001
	firstByteID = 2000
)

type reciterRequest struct {
	Messages  []struct{ Role, Content string }
	Prompt    []int
	Tokens    []int
	Seed      *int
	MaxTokens *int `json:"max_tokens"`
	WantsIDs  bool `json:"return_token_ids"`
}

func (r *reciter) promptIDs(request *reciterRequest) []int {
	if request.Prompt != nil {
		return request.Prompt
	}
	ids, last := []int{promptID}, request.Messages[len(request.Messages)-1]
	if last.Role != "assistant" || r.restarts {
		return ids
	}
	rest := last.Content
	if r.trims {
		rest = strings.TrimRight(rest, " \n")
	}
	for id := 0; id < len(r.tokens) && strings.HasPrefix(rest, r.tokens[id]); id++ {
		ids, rest = append(ids, id), rest[len(r.tokens[id]):]
	}
	for _, b := range []byte(rest) {
		ids = append(ids, firstByteID+int(b))
	}
	return ids
}

func (r *reciter) textOf(ids []int) (text string) {
	for _, id := range ids {
		switch {
		case id >= firstByteID:
			text += string(rune(id - firstByteID))
		case id == endID:
		case id == promptID:
			text += "<assistant>"
		default:
			text += r.tokens[id]
		}
	}
	return text
}

func (r *reciter) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var request reciterRequest
	_ = json.NewDecoder(httpRequest.Body).Decode(&request) // a GET has no body
	switch path := httpRequest.URL.Path; {
	case path == "/v1/models":
		fmt.Fprint(w, `{"data":[{"id":"m","owned_by":"vllm","max_model_len":4096}]}`)
	case path == "/tokenize" && !r.noTokenizer:
		fmt.Fprintf(w, `{"tokens":%s}`, events.JSON(r.promptIDs(&request)))
	case path == "/detokenize" && !r.noTokenizer:
		fmt.Fprintf(w, `{"prompt":%s}`, events.JSON(r.textOf(request.Tokens)))
	case r.refusesSeed && request.Seed != nil:
		http.Error(w, `{"message":"A per-request seed is not supported."}`, http.StatusBadRequest)
	case strings.HasSuffix(path, "/completions"):
		r.stream(w, &request)
	default:
		http.NotFound(w, httpRequest)
	}
}

func (r *reciter) stream(w http.ResponseWriter, request *reciterRequest) {
	r.streams++
	if r.failsOnce && r.streams == 2 {
		fmt.Fprint(w, "data: {\"error\":{\"code\":500}}\n\ndata: [DONE]\n\n")
		return
	}
	prompt := r.promptIDs(request)
	from, to, finish := len(prompt)-1, len(r.tokens), "stop"
	if request.MaxTokens != nil && from+*request.MaxTokens < to {
		to, finish = from+*request.MaxTokens, "length"
	}
	if r.stopsAtOnce && from > 0 {
		to = from
	}
	var chunks []string
	if r.thinksFirst && from > 0 {
		chunks = append(chunks, `"choices":[{"delta":{"reasoning":"Hm"}}]`)
	}
	for id := from; id < to; id++ {
		text, ids := r.tokens[id], "null"
		if r.varies && id == 0 && r.streams > 1 {
			text = "Other"
		}
		if request.WantsIDs && !r.noIDs {
			ids = fmt.Sprintf("[%d]", id)
		}
		chunks = append(chunks, fmt.Sprintf(`"choices":[{"delta":{"content":%s},"token_ids":%s}]`, events.JSON(text), ids))
	}
	chunks = append(chunks, fmt.Sprintf(`"choices":[{"finish_reason":%q,"token_ids":[%d]}]`, finish, endID),
		fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d}`, len(prompt), to-from))
	if r.streams > 1 {
		r.generated += to - from
	}
	for i, chunk := range chunks {
		if r.streams == 1 && i == r.breakAfter {
			return
		}
		fmt.Fprintf(w, "data: {%s}\n\n", chunk)
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// respond runs a response through the real fold, attempt after attempt. It returns the response and the ways that were used.
func respond(t *testing.T, r *reciter, version int, budget *int) (*events.Response, []string) {
	server := httptest.NewServer(r)
	defer server.Close()
	engine, err := gpu.New(gpu.Config{URL: server.URL, Timeout: time.Minute})
	require.NoError(t, err)
	offer, err := engine.Probe(t.Context())
	require.NoError(t, err)

	request := events.Request{Model: "m", MaxOutputTokens: budget}
	f, err := fold.NewVersion(version, "resp_1", 1, &request)
	require.NoError(t, err)
	question := events.Item{Type: events.Message, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: "Recite."}}}
	var ways []string
	for !f.State().Status.Ended() {
		f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: f.State().Attempt, Model: offer.Models[0].Brief()}})
		prompt := &events.Prompt{Request: request, Items: []events.Item{question}, FoldVersion: version, Seed: 7, Resume: f.Resume()}
		closed := engine.Generate(t.Context(), offer.Models[0], prompt, func(d events.Delta) {
			if d.Kind == events.KindContinue {
				ways = append(ways, d.Text)
			}
			f.Apply(&d)
		}, nil)
		f.Apply(&events.Delta{Kind: events.KindClose, Text: closed})
	}
	return f.Response(), ways
}

// words returns tokens of which every third is whitespace, and two of those follow each other.
func words(count int) []string {
	tokens := make([]string, count)
	for i := range tokens {
		tokens[i] = []string{fmt.Sprint("w", i), "\n", "\n", fmt.Sprint("x", i), " ", fmt.Sprint(i)}[i%6]
	}
	return tokens
}

func TestEveryCutGivesTheUnbrokenResponse(t *testing.T) {
	t.Parallel()
	const short = 48
	for name, c := range map[string]struct {
		noIDs, trims bool
		budget       *int
		longWay      string
	}{
		"ids":                 {trims: true, longWay: events.ContinueIDs},
		"ids under a budget":  {budget: new(64), longWay: events.ContinueIDs},
		"text":                {noIDs: true, longWay: events.ContinueText},
		"text under a budget": {noIDs: true, budget: new(64), longWay: events.ContinueText},
		"text with trimming":  {noIDs: true, trims: true, longWay: events.ContinueText},
	} {
		t.Run(name, func(t *testing.T) {
			tokens := words(70)
			want, _ := respond(t, &reciter{tokens: tokens, breakAfter: -1}, fold.Newest, c.budget)
			for cut := 1; cut <= want.Usage.OutputTokens; cut++ {
				r := &reciter{tokens: tokens, noIDs: c.noIDs, trims: c.trims, breakAfter: cut}
				got, ways := respond(t, r, fold.Newest, c.budget)
				require.Equal(t, want, got, "cut after %d tokens", cut)
				if cut <= short {
					require.Equal(t, []string{events.ContinueAgain}, ways)
				} else if cut < want.Usage.OutputTokens {
					require.Equal(t, []string{c.longWay}, ways)
					require.LessOrEqual(t, r.generated, want.Usage.OutputTokens-cut+2, "at most the trailing whitespace is generated again")
				}
			}
		})
	}
}

func TestACutBetweenTheFinishAndTheUsageLosesNoUsage(t *testing.T) {
	t.Parallel()
	want, _ := respond(t, &reciter{tokens: words(10), breakAfter: -1}, fold.Newest, nil)
	got, _ := respond(t, &reciter{tokens: words(10), breakAfter: 11}, fold.Newest, nil)
	require.Equal(t, want, got)

	wantLong, _ := respond(t, &reciter{tokens: words(70), breakAfter: -1}, fold.Newest, nil)
	long := &reciter{tokens: words(70), breakAfter: 71}
	got, _ = respond(t, long, fold.Newest, nil)
	require.Equal(t, wantLong, got)
	require.Zero(t, long.generated, "the prompt is counted instead")

	got, _ = respond(t, &reciter{tokens: words(10), breakAfter: 11, varies: true, noTokenizer: true}, fold.Newest, nil)
	require.Equal(t, want.Output, got.Output)
	require.Zero(t, got.Usage.InputTokens, "another answer's usage is not taken")
}

func TestAWayThatFailsLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reciter *reciter
		// way is empty if the response must fail.
		way string
	}{
		"a short answer that comes out differently":        {&reciter{breakAfter: 10, varies: true}, events.ContinueIDs},
		"the same, without ids":                            {&reciter{breakAfter: 10, varies: true, noIDs: true}, events.ContinueText},
		"a template that drops the text":                   {&reciter{breakAfter: 60, noIDs: true, restarts: true}, events.ContinueAgain},
		"the same, where the prompt cannot be seen":        {&reciter{breakAfter: 60, noTokenizer: true, restarts: true}, events.ContinueAgain},
		"a parser that files the rest as a thought":        {&reciter{breakAfter: 60, noIDs: true, thinksFirst: true}, events.ContinueAgain},
		"a model that stops at a prefill":                  {&reciter{breakAfter: 60, noIDs: true, stopsAtOnce: true}, events.ContinueAgain},
		"a cut after the last token":                       {&reciter{breakAfter: 70, noIDs: true, varies: true}, events.ContinueText},
		"an error ends its attempt":                        {&reciter{breakAfter: 10, failsOnce: true}, events.ContinueAgain},
		"an engine that takes no seed":                     {&reciter{breakAfter: 10, refusesSeed: true}, events.ContinueAgain},
		"no way: dropped text, and another answer":         {&reciter{breakAfter: 60, noIDs: true, restarts: true, varies: true}, ""},
		"no way: a thought, and another answer afterwards": {&reciter{breakAfter: 60, noIDs: true, thinksFirst: true, varies: true}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.reciter.tokens = words(70)
			got, ways := respond(t, c.reciter, fold.Newest, nil)
			require.Len(t, got.Output, 1)
			if c.way == "" {
				require.Equal(t, events.Failed, got.Status)
				require.Equal(t, strings.Join(c.reciter.tokens[:c.reciter.breakAfter], ""), got.Output[0].Text())
				return
			}
			require.Equal(t, []string{c.way}, ways)
			require.Equal(t, events.Completed, got.Status)
			require.Equal(t, strings.Join(c.reciter.tokens, ""), got.Output[0].Text())
			require.Equal(t, []int{1, 70}, []int{got.Usage.InputTokens, got.Usage.OutputTokens})
		})
	}
}

func TestAResponseOfTheFirstVersionIsContinuedAsText(t *testing.T) {
	t.Parallel()
	r := &reciter{tokens: words(10), breakAfter: 4}
	got, ways := respond(t, r, 1, nil)
	require.Empty(t, ways, "its projector may not know that kind of delta")
	require.Equal(t, strings.Join(r.tokens, ""), got.Output[0].Text())
	require.Equal(t, 10, got.Usage.OutputTokens)
	require.Equal(t, 6, r.generated)
}
