package audit_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/tools/txtar"

	"respool/audit"
)

// check gives each finding as "severity code".
func check(t *testing.T, input string) (findings []string, summary audit.FileSummary) {
	t.Helper()
	summary, err := audit.CheckFile(iotest.OneByteReader(strings.NewReader(input)), func(f audit.Finding) {
		findings = append(findings, fmt.Sprint(f.Severity, " ", f.Code))
	})
	require.NoError(t, err)
	return findings, summary
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("../testdata/engines/" + name)
	require.NoError(t, err)
	return string(data)
}

// Each section of testdata/replies.txt is named "what it shows: the findings that it must give".
func TestReplies(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/replies.txt")
	require.NoError(t, err)
	require.NotEmpty(t, archive.Files)
	for _, section := range archive.Files {
		name, want, _ := strings.Cut(section.Name, ":")
		t.Run(name, func(t *testing.T) {
			got, _ := check(t, string(section.Data))
			require.Equal(t, strings.TrimSpace(want), strings.Join(got, ", "))
		})
	}
}

// values rewrites a stream as its bare JSON values.
func values(stream string, write func(value string) string) (all []string) {
	for line := range strings.Lines(stream) {
		if value, ok := strings.CutPrefix(line, "data: {"); ok {
			all = append(all, write("{"+strings.TrimSpace(value)))
		}
	}
	return all
}

func indented(value string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(value), "", "  ") // a failure leaves nothing, which fails the test
	return out.String()
}

func TestHowAFileWasSavedMakesNoDifference(t *testing.T) {
	same := func(s string) string { return s }
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			encoded, err := unicode.UTF16(order, bom).NewEncoder().String(s)
			require.NoError(t, err)
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"as sent":       same,
		"CRLF":          func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"BOM":           func(s string) string { return "\ufeff" + s },
		"UTF-16":        utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":      utf16(unicode.BigEndian, unicode.UseBOM),
		"bare UTF-16":   utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"bare UTF-16LE": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"squeezed": func(s string) string {
			return strings.NewReplacer("\n\n", "\n", "data: ", "data:").Replace(strings.TrimSpace(s))
		},
		"curl -i": func(s string) string {
			return "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200 \r\nreport-to: {\"a\":1}\r\ndate: today\r\n\r\n" + s
		},
		"curl -v": func(s string) string {
			return "* Connected\n< HTTP/1.1 200 OK\n< \n{ [5 bytes data]\n" + s + "* Closed\n"
		},
		"heartbeats": func(s string) string {
			return strings.ReplaceAll(s, "\n\n", "\n\n: keepalive\nevent: ping\ndata: {\"type\":\"ping\"}\n\n")
		},
		"JSON Lines": func(s string) string { return strings.Join(values(s, same), "\n") },
		"run on":     func(s string) string { return strings.Join(values(s, same), "") },
		"indented":   func(s string) string { return strings.Join(values(s, indented), "\n") },
		"array":      func(s string) string { return indented("[" + strings.Join(values(s, same), ",") + "]") },
		"data lines": func(s string) string {
			frame := func(v string) string { return "data: " + strings.ReplaceAll(indented(v), "\n", "\ndata: ") }
			return strings.Join(values(s, frame), "\n\n") + "\n\ndata: [DONE]"
		},
		"gzip": func(s string) string {
			var out bytes.Buffer
			w := gzip.NewWriter(&out)
			fmt.Fprint(w, s)
			require.NoError(t, w.Close())
			return out.String()
		},
	} {
		findings, summary := check(t, save(fixture(t, "llama-responses-cut.sse")))
		assert.Equal(t, []string{"error short_call"}, findings, name)
		assert.Equal(t, map[string]int{"responses stream": 1}, summary.Replies, name)

		findings, summary = check(t, save(fixture(t, "llama-chat-call.sse")))
		assert.Empty(t, findings, name)
		assert.Equal(t, map[string]int{"chat stream": 1}, summary.Replies, name)
	}
}

func TestAStreamCutAnywhereBeforeItsEndingIsAnError(t *testing.T) {
	stream := fixture(t, "llama-chat-call.sse")
	for cut := strings.Index(stream, "\n"); cut < strings.Index(stream, `"finish_reason":"tool_calls"`); cut += 37 {
		findings, _ := check(t, stream[:cut])
		require.Contains(t, findings, "error missing_ending", "cut at byte %d", cut)
	}
}

func TestAFileWithNoReplyCannotBeChecked(t *testing.T) {
	for input, want := range map[string]string{
		"":                                    "no Responses, Chat Completions or Messages reply",
		"<html>502 Bad Gateway</html>":        "no Responses, Chat Completions or Messages reply",
		`{"model":"m","input":"a request"}`:   "line 1: A value is of no known dialect",
		"\n" + `{"object":"response","id":"r`: "line 2: A value is not JSON",
	} {
		_, err := audit.CheckFile(strings.NewReader(input), func(f audit.Finding) { t.Errorf("%q gave %+v", input, f) })
		assert.ErrorContains(t, err, want)
	}
}

func FuzzCheckFile(f *testing.F) {
	archive, err := txtar.ParseFile("testdata/replies.txt")
	require.NoError(f, err)
	for _, section := range archive.Files {
		f.Add(section.Data)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		found := 0
		summary, _ := audit.CheckFile(bytes.NewReader(input), func(audit.Finding) { found++ })
		require.Equal(t, found, summary.Errors+summary.Warnings)
	})
}
