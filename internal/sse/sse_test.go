package sse

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func readAll(t *testing.T, r io.Reader) (got []string) {
	reader := NewReader(r)
	for {
		event, err := reader.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return got
		}
		got = append(got, event.Name+"|"+string(event.Data))
	}
}

var streams = map[string][]string{
	"data: 1\n\ndata: 2\n\n":                        {"|1", "|2"},
	"data:1\r\n\r\n: hi\r\n\r\ndata: 2\r\r":         {"|1", "|2"},
	"id: 3\nevent: a\ndata: [1,\ndata: 2]\n\n":      {"a|[1,\n2]"},
	"data: 1\nevent: late\n\n":                      {"late|1"},
	"data: {}\ndata: {}\ndata: [DONE]":              {"|{}", "|{}", "|[DONE]"},
	"event: a\ndata: 1\nevent: b\ndata: 2\n":        {"a|1", "b|2"},
	"data: {}\n\ndata: {\"cut":                      {"|{}"},
	"data: {}\n\n{\"error\":1}\n":                   {"|{}", `|{"error":1}`},
	"error: {}\n\n":                                 {"error|{}"},
	"HTTP/1.1 200 OK\r\nDate: now\r\n\r\ndata:\n\n": nil,
}

func TestStreams(t *testing.T) {
	for stream, want := range streams {
		require.Equal(t, want, readAll(t, strings.NewReader(stream)), "%q", stream)
	}
}

func TestAnEventIsReturnedBeforeTheNextByteComes(t *testing.T) {
	for _, stream := range []string{"data: a\n\n", "data: a\r\r", "data: a\r\n\r\n"} {
		event, err := NewReader(io.MultiReader(strings.NewReader(stream), iotest.ErrReader(io.ErrClosedPipe))).Next()
		require.NoError(t, err)
		require.Equal(t, "a", string(event.Data))
	}
}

func FuzzReader(f *testing.F) {
	for stream := range streams {
		f.Add([]byte(stream))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		want := readAll(t, bytes.NewReader(stream))
		require.Equal(t, want, readAll(t, iotest.OneByteReader(bytes.NewReader(stream))), "read a byte at a time")
		if !bytes.Contains(stream, []byte("\r")) {
			require.Equal(t, want, readAll(t, bytes.NewReader(bytes.ReplaceAll(stream, []byte("\n"), []byte("\r\n")))), "with CRLF")
		}
	})
}
