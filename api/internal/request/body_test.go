package request

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func read(body io.Reader) ([]byte, error) {
	return ReadBody(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body))
}

// chunked hides a body's length, as chunked transfer encoding does.
func chunked(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }

func problemOf(t *testing.T, err error) *events.Problem {
	t.Helper()
	var problem *events.Problem
	require.ErrorAs(t, err, &problem)
	return problem
}

func TestOnlyALeadingBOMIsDropped(t *testing.T) {
	const object = "{\"text\":\"é\ufeff\ufffd\"}"
	for _, sent := range []string{object, "\ufeff" + object} {
		body, err := read(strings.NewReader(sent))
		require.NoError(t, err)
		require.Equal(t, object, string(body))
	}
}

func TestABodyThatIsNotUTF8IsRefused(t *testing.T) {
	for name, sent := range map[string]string{
		"Latin-1":             "{\"text\":\"\xe9\"}",
		"Latin-1 after a BOM": "\ufeff{\"text\":\"\xe9\"}",
		"UTF-16LE with a BOM": "\xff\xfe{\x00}\x00",
		"UTF-16BE with a BOM": "\xfe\xff\x00{\x00}",
		"half a BOM":          "\xef\xbb",
	} {
		_, err := read(strings.NewReader(sent))
		require.Equal(t, badJSON("The request body is not UTF-8."), problemOf(t, err), name)
	}
}

func TestOnlyAnAbsentBodyIsNil(t *testing.T) {
	for _, absent := range []io.Reader{nil, chunked("")} {
		body, err := read(absent)
		require.NoError(t, err)
		require.Nil(t, body)
	}
	body, err := read(strings.NewReader("\ufeff"))
	require.NoError(t, err)
	require.NotNil(t, body)
}

func TestABodyOverTheLimitIsRefusedWithOrWithoutALength(t *testing.T) {
	large := strings.Repeat(" ", MaxBody+1)
	for _, body := range []io.Reader{strings.NewReader(large), chunked(large)} {
		_, err := read(body)
		require.Equal(t, http.StatusRequestEntityTooLarge, problemOf(t, err).Status)
	}
}

func TestOpenChecksTheShapeOfABody(t *testing.T) {
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	for name, c := range map[string]struct{ body, complaint string }{
		"the deepest allowed":  {nested(maxDepth), ""},
		"brackets in a string": {`{"a":"\"` + strings.Repeat("[", 2*maxDepth) + `"}`, ""},
		"one level too deep":   {nested(maxDepth + 1), "nests deeper than 256 levels"},
		"too many values":      {`{"a":[` + strings.Repeat("0,", maxValues) + "0]}", "more than 1000000 values"},
		"empty":                {"", "must be a JSON object"},
		"an array":             {"[]", "must be a JSON object"},
		"cut short":            {`{"a":`, "is not valid JSON"},
	} {
		err := Open([]byte(c.body), &struct{}{}).Err()
		if c.complaint == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.complaint, name)
		}
	}
}
