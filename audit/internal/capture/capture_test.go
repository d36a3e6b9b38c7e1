package capture

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// pieces returns each piece as "line data".
func pieces(t *testing.T, file string) (got []string) {
	t.Helper()
	err := Read(iotest.OneByteReader(strings.NewReader(file)), func(p Piece) { got = append(got, fmt.Sprintf("%d %s", p.Line, p.Data)) })
	require.NoError(t, err)
	return got
}

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func TestEncodingsLineEndingsAndGzipCombine(t *testing.T) {
	const stream = "data: {\"a\":\"é🌊\"}\n\ndata: {\"b\":\"\ufeff\"}\n\n"
	want := []string{`1 {"a":"é🌊"}`, "3 {\"b\":\"\ufeff\"}", `5 {"a":"é🌊"}`, "7 {\"b\":\"\ufeff\"}"}
	for name, encode := range map[string]func(string) (string, error){
		"UTF-8":            unicode.UTF8.NewEncoder().String,
		"UTF-8 with a BOM": unicode.UTF8BOM.NewEncoder().String,
		"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
		"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String,
	} {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			file, err := encode(strings.ReplaceAll(stream, "\n", ending))
			require.NoError(t, err)
			// Two files are joined, so any mark comes again in the middle.
			require.Equal(t, want, pieces(t, file+file), "%s, %q", name, ending)
			require.Equal(t, want, pieces(t, gzipped(t, file+file)), "%s, %q, gzipped", name, ending)
		}
	}
}

func TestJoinedFilesWithMarksAndNoLastNewline(t *testing.T) {
	require.Equal(t, []string{`1 {"a":1}`, `1 {"b":2}`}, pieces(t, "\ufeff{\"a\":1}\ufeff{\"b\":2}"))
}
