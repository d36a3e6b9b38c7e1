package schemacheck

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	port = `{"type":"object","properties":{"port":{"type":"string"}},"required":["port"],"additionalProperties":false}`
	tree = `{"$ref":"#/$defs/t","$defs":{"t":{"type":"array","items":{"$ref":"#/$defs/t"}}}}`
	// lookahead has a pattern that Go cannot run.
	lookahead = `{"type":"string","pattern":"^(?!a)"}`
	draft7    = `{"$schema":"http://json-schema.org/draft-07/schema#","items":[{"type":"string","format":"email"}]}`
)

// doubling returns a schema that applies its last definition 2^levels times.
func doubling(levels int) string {
	var definitions strings.Builder
	for i := range levels {
		fmt.Fprintf(&definitions, `"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	return fmt.Sprintf(`{"$ref":"#/$defs/d0","$defs":{%s"d%d":{"type":"string"}}}`, &definitions, levels)
}

func list(element string, count int) string {
	return "[" + strings.Repeat(element+",", count-1) + element + "]"
}

// These results decide stored statuses. If an upgrade of the library changes one, it changes a fold version.
var cases = []struct {
	name, schema, text string
	want               Result
}{
	{"an object that fits", port, ` {"port": "Oban"}` + "\n", Valid},
	{"prose", port, `Oban`, Invalid},
	{"a code fence", port, "```json\n{\"port\":\"Oban\"}\n```", Invalid},
	{"text after the value", port, `{"port":"Oban"} Done.`, Invalid},
	{"nothing", port, ``, Invalid},
	{"a wrong type", port, `{"port":1}`, Invalid},
	{"a missing property", port, `{}`, Invalid},
	{"a further property", port, `{"port":"Oban","a":1}`, Invalid},
	{"a whole number with a point", `{"type":"integer"}`, `2.0`, Valid},
	{"a decimal multiple", `{"multipleOf":0.1}`, `0.3`, Valid},
	{"outside an enum", `{"enum":["ebb","flood"]}`, `"slack"`, Invalid},
	{"a recursive schema", tree, `[[],[[]]]`, Valid},
	{"a fault deep in a recursive schema", tree, `[[],[[1]]]`, Invalid},
	{"a pattern that fits", `{"pattern":"^[a-z]{2}$"}`, `"ab"`, Valid},
	{"a pattern that does not", `{"pattern":"^[a-z]{2}$"}`, `"abc"`, Invalid},
	{"a pattern of names", `{"patternProperties":{"^n":{"type":"number"}}}`, `{"n":"1"}`, Invalid},
	{"an unsupported pattern", lookahead, `"b"`, Unchecked},
	{"a fault beside an unsupported pattern", lookahead, `1`, Invalid},
	{"a format is not checked", draft7, `["no address"]`, Valid},
	{"an older draft", draft7, `[1]`, Invalid},
	{"a long list", `{"items":` + port + `}`, list(`{"port":"Oban"}`, 20_000), Valid},

	{"a schema that is none", `{"type":"harbour"}`, `1`, Unchecked},
	{"prose under a schema that is none", `{"type":"harbour"}`, `Oban`, Invalid},
	{"a cycle", `{"$ref":"#"}`, `1`, Unchecked},
	{"a dynamic reference", `{"$dynamicAnchor":"a","items":{"$dynamicRef":"#a"}}`, `[1]`, Unchecked},
	{"a few doublings", doubling(5), `1`, Invalid},
	{"too many doublings", doubling(60), `1`, Unchecked},
	{"too large a number", `{"maximum":1}`, `1e999999`, Unchecked},
	{"too long a text", port, `"` + strings.Repeat("a", maxTextBytes) + `"`, Unchecked},
	{"too deep a text", tree, strings.Repeat("[", maxNesting) + strings.Repeat("]", maxNesting), Unchecked},
	{"too many subschemas", `{"allOf":` + list("false", maxSchemaObjects) + `}`, `1`, Unchecked},
	{"too many bounded numbers", `{"items":{"minimum":2}}`, list("1", maxSteps/stepsPerBoundedNumber), Unchecked},
	{"too slow a pattern", `{"pattern":"a{1000}b"}`, `"` + strings.Repeat("a", 100_000) + `"`, Unchecked},
}

func TestCheck(t *testing.T) {
	for _, c := range cases {
		require.Equal(t, c.want, new(Checker).Check([]byte(c.schema), c.text), c.name)
	}
}

func TestTheChecksOfOneCheckerShareItsLimit(t *testing.T) {
	var checker Checker
	schema, text := []byte(`{"maxItems":1}`), list("1", maxSteps*2/3)
	require.Equal(t, Invalid, checker.Check(schema, text))
	require.Equal(t, Unchecked, checker.Check(schema, text))
}

func TestAReferenceLoadsNothing(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, port)
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "port.json")
	require.NoError(t, os.WriteFile(path, []byte(port), 0o600))

	for _, target := range []string{server.URL, "file://" + path, path} {
		for _, keyword := range []string{"$ref", "$schema"} {
			require.Equal(t, Unchecked, new(Checker).Check(fmt.Appendf(nil, `{%q:%q}`, keyword, target), `1`), target)
		}
	}
	require.Zero(t, requests.Load())
}

func FuzzCheckRepeats(f *testing.F) {
	for _, c := range cases {
		if len(c.schema)+len(c.text) < 1000 {
			f.Add(c.schema, c.text)
		}
	}
	f.Fuzz(func(t *testing.T, schema, text string) {
		require.Equal(t, new(Checker).Check([]byte(schema), text), new(Checker).Check([]byte(schema), text))
	})
}
