package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/chatstream"
)

func TestTheCacheEvictsTheEndOfTheLeastRecentPrompt(t *testing.T) {
	cache := newPrefixCache(4)
	older, newer := hashBlocks("aabbcc", 2), hashBlocks("xxbb?", 2)
	cache.add(older)
	require.Equal(t, 3, cache.hits(older))
	require.Equal(t, 1, cache.hits(hashBlocks("aaxxcc", 2)))
	require.Zero(t, cache.hits(newer))
	cache.add(newer)
	require.Equal(t, 2, cache.hits(older))
	require.Equal(t, 2, cache.hits(newer))
}

func TestTheEngineContinuesAnAnswerAndReportsItsCache(t *testing.T) {
	engine := newSlotEngine(engineSpec{slots: 1, tokenBytes: 2, blockTokens: 4, cacheBlocks: 10})
	generate := func(c call) (text string, usage *events.Usage) {
		reply := httptest.NewRecorder()
		engine.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(events.JSON(c))))
		closed := chatstream.Read(reply.Body, func(d events.Delta) {
			if d.Kind == events.KindText {
				text += d.Text
			}
			if d.Usage != nil {
				usage = d.Usage
			}
		})
		require.Equal(t, events.CloseDone, closed)
		return text, usage
	}
	prompt := message{Role: "user", Content: words(1, 20)}
	whole, usage := generate(call{Messages: []message{prompt}, MaxTokens: 5})
	require.Len(t, whole, 5*wordBytes)
	require.Equal(t, 10, usage.InputTokens)
	require.Zero(t, usage.InputDetails.CachedTokens)

	start := message{Role: "assistant", Content: whole[:2*wordBytes]}
	rest, usage := generate(call{Messages: []message{prompt, start}, MaxTokens: 3, Continue: true})
	require.Equal(t, whole, start.Content+rest)
	require.Equal(t, 8, usage.InputDetails.CachedTokens)
	require.Equal(t, 8, engine.workSoFar().outputTokens)
}

func TestReadAnswerCatchesAWrongText(t *testing.T) {
	read := func(status events.Status, final string, deltas ...string) error {
		var stream strings.Builder
		for _, delta := range deltas {
			fmt.Fprintf(&stream, "data: {\"delta\":%q}\n\n", delta)
		}
		item := events.Item{Type: events.Message, Role: events.Assistant, Content: []events.Part{{Type: events.OutputText, Text: final}}}
		response := events.Response{Status: status, Usage: &events.Usage{}, Output: []events.Item{item}}
		fmt.Fprintf(&stream, "data: {\"response\":%s}\n\n", events.JSON(response))
		_, err := readAnswer(strings.NewReader(stream.String()), time.Now(), "a b")
		return err
	}
	require.NoError(t, read(events.Incomplete, "a b", "a", " b"))
	require.ErrorContains(t, read(events.Incomplete, "a b", "a", "a", " b"), "the engine's answer is")
	require.ErrorContains(t, read(events.Incomplete, "a", "a", " b"), "the engine's answer is")
	require.ErrorContains(t, read(events.Failed, "a b", "a", " b"), "did not end at its budget")
}
