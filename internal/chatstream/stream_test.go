package chatstream

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"respool/events"
)

// read returns a line for each delta, and then how the stream closed.
func read(body io.Reader) (lines []string) {
	closed := Read(body, func(d events.Delta) { lines = append(lines, fmt.Sprintf("%s %s", d.Kind, events.JSON(d))) })
	return append(lines, closed)
}

// say returns the event of one piece of text, which must be escaped for JSON already.
func say(text string) string {
	return `data: {"choices":[{"delta":{"content":"` + text + `"}}]}` + "\n\n"
}

var chunks = map[string][]string{
	`{"choices":[{"delta":{"role":"assistant","content":null}}],"usage":null,"error":null}`: nil,
	`{"choices":[{"delta":{"content":""},"finish_reason":""}],"usage":{"prompt_tokens":0}}`: nil,
	`ping`: nil,

	`{"choices":[{"index":7,"delta":{"content":"a"}}],"error":""}`:     {`text {"text":"a"}`},
	`{"choices":[{"delta":{"content":"NaN"}}],"x":[-Infinity,NaN]}`:    {`text {"text":"NaN"}`},
	`{"choices":[{"delta":{"tool_calls":{"function":{"name":"f"}}}}]}`: {`call {"call":{"name":"f"}}`},
	`{"choices":[{"delta":{"function_call":{"name":"f"}}}]}`:           {`call {"call":{"name":"f"}}`},

	`{"choices":[{"delta":{"reasoning":"a","reasoning_content":"a","content":"b"},"logprobs":[]}]}`: {
		`reasoning {"text":"a"}`, `text {"text":"b"}`,
	},
	`{"choices":[{"delta":{"content":[{"thinking":[{"text":"a"}]},{"type":"text","text":"b"}]}}]}`: {
		`reasoning {"text":"a"}`, `text {"text":"b"}`,
	},
	`{"choices":[{"text":"a\u0000","finish_reason":"stop","stop_reason":"END"}]}`: {
		`text {"text":"a\u0000"}`, `finish {"text":"stop","stop":"END"}`,
	},
	`{"choices":[{"delta":{},"finish_reason":"stop","matched_stop":151645}]}`: {`finish {"text":"stop"}`},
	`{"choices":[{"delta":{"tool_calls":[{"id":7,"function":{"name":"f","arguments":{"a":1}}}]}}]}`: {
		`call {"text":"{\"a\":1}","call":{"id":"7","name":"f"}}`,
	},
	`{"choices":[{"delta":{"content":"é"},"logprobs":{"content":[{"token":"é","logprob":null}]}}]}`: {
		`text {"text":"é","logprobs":[{"token":"é","logprob":-9999,"bytes":[195,169],"top_logprobs":[]}]}`,
	},
	`{"error":"boom"}`: {`error {"problem":{"message":"The engine failed: boom"}}`},
	`{"object":"error","message":"This model's maximum context length is 8","code":400}`: {
		`refused {"problem":{"code":"context_length_exceeded","message":"This model's maximum context length is 8"}}`,
	},
	`{"error":{"code":500,"message":"Context size has been exceeded."}}`: {
		`error {"problem":{"message":"The engine failed: Context size has been exceeded."}}`,
	},
	`{"choices":[}`: {
		`error {"problem":{"message":"The engine sent a chunk that cannot be read: invalid character '}' looking for beginning of value"}}`,
	},
}

func TestChunkShapes(t *testing.T) {
	for chunk, want := range chunks {
		require.Equal(t, append(want, events.CloseDone), read(strings.NewReader("data: "+chunk+"\n\ndata: [DONE]\n\n")), chunk)
	}
}

func TestChunksThatDependOnEarlierOnes(t *testing.T) {
	for stream, want := range map[string][]string{
		say(`a\ud83c`) + say(`\udf0a`) + say(`\\ud83c`): {
			`text {"text":"a"}`, `text {"text":"🌊"}`, `text {"text":"\\ud83c"}`,
		},
		say("a") + `data: {"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`: {
			`text {"text":"a"}`, `finish {"text":"stop"}`,
		},
		say("a") + `data: {"error":{"code":400,"message":"no"}}`: {
			`text {"text":"a"}`, `error {"problem":{"message":"The engine refused the request: no"}}`,
		},
	} {
		require.Equal(t, append(want, events.CloseEOF), read(strings.NewReader(stream)), stream)
	}
}

func TestAnEngineThatDoesNotStream(t *testing.T) {
	reply := "{\n  \"choices\": [{\"message\": {\"content\": \"Hi\"},\n  \"finish_reason\": \"length\"}]\n}\n"
	require.Equal(t, []string{`text {"text":"Hi"}`, `finish {"text":"length"}`, events.CloseEOF}, read(strings.NewReader(reply)))
}

func TestAReplyMayStartWithAByteOrderMark(t *testing.T) {
	want := []string{`text {"text":"a"}`, events.CloseEOF}
	for _, reply := range []string{say("a"), `{"choices":[{"message":{"content":"a"}}]}`} {
		require.Equal(t, want, read(strings.NewReader("\ufeff"+reply)), reply)
		require.Equal(t, want, read(iotest.OneByteReader(strings.NewReader("\ufeff"+reply))), reply)
	}
}

func TestEachTokenIsEmittedBeforeMoreBytesArrive(t *testing.T) {
	for _, mark := range []string{"", "\ufeff"} {
		synctest.Test(t, func(t *testing.T) {
			body, engine := io.Pipe()
			defer engine.Close()
			texts := make(chan string, 1)
			go Read(body, func(d events.Delta) { texts <- d.Text })

			for _, text := range []string{"a", "é", strings.Repeat("b", 10_000), "c"} {
				_, err := io.WriteString(engine, mark+say(text))
				require.NoError(t, err)
				mark = ""
				synctest.Wait()
				require.Len(t, texts, 1, "the reader is waiting for more")
				require.Equal(t, text, <-texts)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	for chunk := range chunks {
		f.Add("data: " + chunk + "\n\n")
	}
	f.Fuzz(func(t *testing.T, stream string) {
		Read(strings.NewReader(stream), func(d events.Delta) {
			require.True(t, utf8.ValidString(d.Text), "%q", d.Text)
			stored, err := events.DecodeDeltas(events.EncodeDeltas([]events.Delta{d}))
			require.NoError(t, err)
			if d.Problem != nil {
				d.Problem.EngineStatus = 0 // it stays inside the worker
			}
			require.Equal(t, []events.Delta{d}, stored)
		})
	})
}

func FuzzChunkTemplate(f *testing.F) {
	const before, after = `{"id":"a","choices":[{"delta":{"content":`, `}}],"model":"a"}`
	for _, second := range []string{`"b"`, `"\n\ud83c"`, `""`, `"a","reasoning":"b"`, "\"\xff\"", `"a\"`, `null`} {
		f.Add(before+`"x"`+after, before+second+after)
		f.Add(before+`"a"`+after, before+`"a"}}],"model":`+second+`}`)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		var decoder chunkDecoder
		for _, chunk := range []string{first, second, first} {
			var got []events.Delta
			want := decoder.parse([]byte(chunk))
			decoder.decode([]byte(chunk), func(d events.Delta) { got = append(got, d) })
			require.Equal(t, want, got)
		}
	})
}

// BenchmarkRead reads one stream of b.N tokens, so its figures are per token.
func BenchmarkRead(b *testing.B) {
	stream := strings.NewReader(strings.Repeat(say(" token"), b.N))
	b.ReportAllocs()
	b.ResetTimer()
	Read(stream, func(events.Delta) {})
}
