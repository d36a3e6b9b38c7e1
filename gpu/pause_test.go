package gpu_test

import (
	"cmp"
	"context"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/gpu"
	"respool/internal/testkit"
	"respool/projector/fold"
)

// respondWithPauses runs a response through the real fold, and asks for a pause after every delta of output.
// It returns the response and the way in which each further attempt went on.
func respondWithPauses(t *testing.T, r *reciter, version int, request events.Request) (*events.Response, []string) {
	r.breakAfter = -1
	server := httptest.NewServer(r)
	defer server.Close()
	engine, err := gpu.New(gpu.Config{URL: server.URL, Timeout: time.Minute})
	require.NoError(t, err)
	offer, err := engine.Probe(t.Context())
	require.NoError(t, err)
	f, err := fold.NewVersion(version, "resp_1", 1, &request)
	require.NoError(t, err)

	question := events.Item{Type: events.Message, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: "Recite."}}}
	var ways []string
	for !f.State().Status.Ended() {
		f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: f.State().Attempt, Model: offer.Models[0].Brief()}})
		require.Less(t, f.State().Attempt, 100, "the pauses keep the response from making progress")
		stored := events.Encode(&events.Prompt{Request: request, Items: []events.Item{question}, FoldVersion: version})
		if resume := f.Resume(); resume != nil {
			stored = slices.Concat(stored, []byte{'\n'}, events.Encode(resume))
		}
		prompt, err := events.DecodePrompt(stored)
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		last := events.Delta{Kind: events.KindClose}
		var attempt *gpu.Attempt
		attempt = engine.NewAttempt(offer.Models[0], prompt, func(d events.Delta) {
			f.Apply(&d)
			if d.Kind == events.KindContinue {
				ways = append(ways, d.Text)
			}
			if d.HasOutput() && attempt.Pause(ctx) {
				last.Reason = events.ReleasedPaused
				cancel()
			}
		}, nil, gpu.AttemptOptions{})
		last.Text, _ = attempt.Run(ctx)
		cancel()
		f.Apply(&last)
	}
	return f.Response(), ways
}

func TestPausesChangeNoResponse(t *testing.T) {
	t.Parallel()
	const ids, text = events.ContinueIDs, events.ContinueText
	repetitive := slices.Repeat([]string{" la"}, 12)
	asksForJSON := events.Request{Format: events.Format{Type: events.FormatJSONObject}}
	for name, c := range map[string]struct {
		reciter *reciter
		request events.Request
		version int
		// way is empty if every pause must be refused.
		way string
	}{
		"ids":                        {reciter: &reciter{trims: true}, way: ids},
		"ids under a budget":         {reciter: &reciter{}, request: events.Request{MaxOutputTokens: new(5)}, way: ids},
		"text":                       {reciter: &reciter{noIDs: true}, way: text},
		"text under a budget":        {reciter: &reciter{noIDs: true}, request: events.Request{MaxOutputTokens: new(5)}, way: text},
		"text that is trimmed":       {reciter: &reciter{noIDs: true, trims: true}, way: text},
		"text that cannot be seen":   {reciter: &reciter{noIDs: true, noTokenizer: true, trims: true}, way: text},
		"repetitive text":            {reciter: &reciter{noIDs: true, tokens: repetitive}, way: text},
		"a template that drops text": {reciter: &reciter{noIDs: true, restarts: true}},
		"the first fold version":     {reciter: &reciter{}, version: fold.Version},
		"a grammar":                  {reciter: &reciter{tokens: []string{"{", "}"}}, request: asksForJSON},
	} {
		t.Run(name, func(t *testing.T) {
			if c.reciter.tokens == nil {
				c.reciter.tokens = words(12)
			}
			// An engine that begins again says something else, so no response can be saved by luck.
			c.reciter.varies = true
			want, _ := respond(t, &reciter{tokens: c.reciter.tokens, breakAfter: -1}, fold.Newest, c.request.MaxOutputTokens)
			got, ways := respondWithPauses(t, c.reciter, cmp.Or(c.version, fold.Newest), c.request)
			require.Equal(t, want.Status, got.Status)
			require.Equal(t, testkit.Outline(want.Output), testkit.Outline(got.Output))
			require.Equal(t, want.Usage.OutputTokens, got.Usage.OutputTokens)
			if c.way == "" {
				require.Equal(t, 1, c.reciter.streams)
				return
			}
			require.Greater(t, len(ways), 2)
			require.Equal(t, []string{c.way}, slices.Compact(ways))
		})
	}
}

func TestASummaryIsNotPausedOnceItHasOutput(t *testing.T) {
	t.Parallel()
	r := &reciter{tokens: words(12)}
	compaction := &events.Compaction{Only: true, Cipher: events.NewReasoningCipher([]byte("key"), "tenant", [16]byte{})}
	got, _ := respondWithPauses(t, r, fold.Newest, events.Request{Compaction: compaction})
	require.Equal(t, events.Completed, got.Status)
	require.Equal(t, 1, r.streams)
}

// Tokenisers make a token of the space before a number.
func TestATextThatEndsInASpaceIsPausedAlthoughItsPromptCannotBeSeen(t *testing.T) {
	t.Parallel()
	r := &reciter{noIDs: true, noTokenizer: true, trims: true, varies: true, tokens: []string{"Count", " ", "1", " ", "2", "."}}
	got, ways := respondWithPauses(t, r, fold.Newest, events.Request{})
	require.Equal(t, events.Completed, got.Status)
	require.Equal(t, "Count 1 2.", got.Output[0].Text())
	require.Len(t, ways, len(r.tokens))
}
