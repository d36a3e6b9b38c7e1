package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	earlyLine = `{"timestamp": 1000, "input_length": 513, "output_length": 7, "hash_ids": [0, 1]}`
	lateLine  = `{"timestamp": 1002.5, "input_length": 512, "output_length": 0, "hash_ids": [0], "note": "ignored"}`
)

func TestATraceIsReadAsPeopleWriteIt(t *testing.T) {
	want := []traceRequest{
		{at: 0, inputTokens: 513, outputTokens: 7, blocks: []int64{0, 1}},
		{at: 2500 * time.Microsecond, inputTokens: 512, blocks: []int64{0}},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(earlyLine + "\r\n" + lateLine)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain":                     earlyLine + "\n" + lateLine + "\n",
		"BOM, CRLF and blank lines": "\ufeff" + earlyLine + "\r\n\r\n \t\r\n" + lateLine,
		"UTF-16":                    utf16,
		"out of order":              lateLine + "\n" + earlyLine,
	} {
		trace, err := parseTrace(strings.NewReader(text))
		require.NoError(t, err, name)
		require.Equal(t, want, trace, name)
	}
}

func TestABadTraceIsRefusedWithItsLine(t *testing.T) {
	changed := func(from, to string) string { return earlyLine + "\n\n" + strings.Replace(earlyLine, from, to, 1) }
	for _, c := range []struct{ text, want string }{
		{" \n", "the trace has no requests"},
		{"[" + earlyLine + "]", "line 1: each line must be one JSON object"},
		{changed("}", ""), "line 3: each line must be one JSON object"},
		{changed("timestamp", "time"), "line 3: timestamp must be"},
		{changed("1000", "-1"), "line 3: timestamp must be"},
		{changed("1000", "1e12"), "the limit is 168h"},
		{changed("513", `"513"`), "line 3: input_length cannot take the JSON string"},
		{changed("513", "0"), "line 3: input_length must be from 1 to 1000000"},
		{changed("7", "1000001"), "line 3: output_length must be from 0 to 1000000"},
		{changed("[0, 1]", "[0]"), "line 3: hash_ids has 1 ids, but an input_length of 513 needs 2"},
		{changed(" ", strings.Repeat(" ", maxTraceLineBytes)), "line 3: a line must be shorter than"},
	} {
		_, err := parseTrace(strings.NewReader(c.text))
		require.ErrorContains(t, err, c.want)
	}
}

func requireReplayable(t *testing.T, trace []traceRequest) {
	require.NotEmpty(t, trace)
	var previous time.Duration
	for _, request := range trace {
		require.GreaterOrEqual(t, request.at, previous)
		previous = request.at
		require.Len(t, request.blocks, blocksFor(request.inputTokens))
		require.GreaterOrEqual(t, request.outputTokens, 0)
	}
	require.LessOrEqual(t, previous, maxTraceSpan)
	require.Len(t, strings.Join(trace[0].texts(2), ""), 2*trace[0].inputTokens)
}

func TestTheGeneratedTraceRepeats(t *testing.T) {
	requireReplayable(t, generateTrace())
	require.Equal(t, generateTrace(), generateTrace())
}

func FuzzParseTrace(f *testing.F) {
	f.Add(earlyLine)
	f.Add("\ufeff" + lateLine + "\r\n\r\n" + earlyLine)
	f.Fuzz(func(t *testing.T, text string) {
		if trace, err := parseTrace(strings.NewReader(text)); err == nil {
			requireReplayable(t, trace)
		}
	})
}
