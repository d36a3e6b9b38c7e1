package request

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func encoded(content string) string { return base64.StdEncoding.EncodeToString([]byte(content)) }

func dataURL(contentType, content string) string {
	return "data:" + contentType + ";base64," + encoded(content)
}

func TestAFileIsReadInTheEncodingThatItDeclares(t *testing.T) {
	lateAccent := strings.Repeat("a", 2000) + "é"
	const page = `<meta charset="latin1">é`
	for name, c := range map[string]struct{ data, want string }{
		"bare base64":                   {encoded("é\r\n"), "é\r\n"},
		"URL-safe base64, unpadded":     {base64.RawURLEncoding.EncodeToString([]byte("???>>>a")), "???>>>a"},
		"a URL with percent escapes":    {"data:,%C3%A9+", "é+"},
		"UTF-8 with a BOM":              {encoded("\ufeffé"), "é"},
		"UTF-16LE with a BOM":           {encoded("\xff\xfe\xe9\x00"), "é"},
		"UTF-16BE with a BOM":           {encoded("\xfe\xff\x00\xe9"), "é"},
		"UTF-16 by its charset":         {dataURL("text/plain;charset=utf-16le", "\xe9\x00"), "é"},
		"Latin-1 by its charset":        {"data:text/plain;charset=latin1,%E9", "é"},
		"Shift JIS by its charset":      {dataURL("text/csv; charset=Shift_JIS", "\x8a\x43"), "海"},
		"a BOM against the charset":     {dataURL("text/plain;charset=latin1", "\ufeffé"), "é"},
		"UTF-8 with an unknown charset": {dataURL("text/plain;charset=utf8mb4", "é"), "é"},
		"UTF-8 that starts as ASCII":    {encoded(lateAccent), lateAccent},
		"UTF-8 with a meta tag":         {dataURL("text/html", page), page},
		"a replacement character":       {encoded("\ufffd"), "\ufffd"},
		"text labelled as binary":       {dataURL("application/octet-stream", "\x1b[1mé"), "\x1b[1mé"},
		"text that mentions a PDF":      {encoded("see %PDF-1.7"), "see %PDF-1.7"},
		"an empty file":                 {"data:,", ""},
	} {
		var checker Checker
		part := checker.File("file", File{Data: c.data})
		require.NoError(t, checker.Err(), name)
		require.Equal(t, c.want, part.Text, name)
	}
}

func TestAPDFIsKnownByItsContentItsTypeOrItsName(t *testing.T) {
	for name, c := range map[string]struct {
		file  File
		isPDF bool
	}{
		"its header":                {File{Data: encoded("%PDF-1.7")}, true},
		"its header, after a BOM":   {File{Data: dataURL("text/plain", "\ufeff\n%PDF-1.7")}, true},
		"its type":                  {File{URL: dataURL("Application/PDF", "text")}, true},
		"its name, if it's no text": {File{Filename: "a.PDF", Data: encoded("\x00%PDF-1.7")}, true},
		"text with a PDF's name":    {File{Filename: "a.pdf", Data: encoded("text")}, false},
	} {
		var checker Checker
		part := checker.File("file", c.file)
		require.NoError(t, checker.Err(), name)
		require.Equal(t, c.isPDF, isPlaceholder(part), name)
	}
}

func TestAFileThatIsNotTextIsRefused(t *testing.T) {
	const notText = "is not a text file"
	for name, c := range map[string]struct{ data, complaint string }{
		"a PNG":                     {encoded("\x89PNG\r\n\x1a\n"), notText},
		"a NUL":                     {encoded("a\x00b"), notText},
		"Latin-1 with no charset":   {encoded("\xe9"), notText},
		"Latin-1 labelled as UTF-8": {dataURL("text/plain;charset=utf-8", "\xe9"), notText},
		"Latin-1 after a UTF-8 BOM": {encoded("\ufeff\xe9"), notText},
		"plain words":               {"plain words!", "must be base64"},
		"a broken percent escape":   {"data:,%zz", "must be base64"},
	} {
		var checker Checker
		checker.File("file", File{Data: c.data})
		require.ErrorContains(t, checker.Err(), c.complaint, name)
		require.Equal(t, "file.file_data", problemOf(t, checker.Err()).Param, name)
	}
}
