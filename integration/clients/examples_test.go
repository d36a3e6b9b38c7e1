//go:build clients

package clients

import (
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

// count pauses each answer after its first word, and then ends it as the question says.
func count(e *engine, call *testkit.Call) {
	outputs := results(call)
	if len(outputs) > 0 {
		call.Say("It has ", strings.Join(outputs, " and "), ".")
		call.Finish("stop", 3)
		return
	}
	question := call.Last("user")
	ending, _, _ := strings.Cut(question, "-")
	offered := strings.Contains(string(call.Body), "count_letters")
	if offered == (ending == "plain") {
		call.Refuse(http.StatusBadRequest, `{"error":{"message":"The tool must be offered with --tool, and only then."}}`)
		return
	}
	call.Say("Voilà, ")
	if !call.Await(e.gate(question)) {
		return
	}
	call.Say("counting.")
	switch ending {
	case "plain":
		call.Finish("stop", 2)
	case "call":
		streamToolCall(call, 0, "count_letters", `{"word": "lighthouse"}`)
		call.Finish("tool_calls", 9)
	case "cut":
		streamToolCall(call, 0, "count_letters", `{"word": "ligh`)
		call.Finish("tool_calls", 9)
	case "mixed": // the second call's arguments parse, so only its status tells that it was cut
		streamToolCall(call, 0, "count_letters", `{"word": "lighthouse"}`)
		streamToolCall(call, 1, "count_letters", `{"word": "sea"}`)
		call.Finish("length", 9)
	default:
		call.Drop()
	}
}

func TestExamples(t *testing.T) {
	t.Parallel()
	const (
		ran     = `[running count_letters {"word": "lighthouse"}]`
		skipped = "[not running count_letters: the call was cut off]"
		lost    = "[connection lost: "
	)
	cases := []struct {
		name, ending string
		// fetched is set if the first stream ends cleanly and early, once the response has
		// ended. Otherwise its connection breaks while the response is running.
		fetched bool
		stdout  string
		// stderr has the start of each line.
		stderr []string
		code   int
	}{
		{"resumes, with no tool unless asked", "plain", false, "Voilà, counting.\n", []string{lost, "[completed]"}, 0},
		{"resumes and runs a call", "call", false, "Voilà, counting.\nIt has 10.\n", []string{lost, ran, "[completed]"}, 0},
		{"does not run a cut call", "cut", false, "Voilà, counting.\n", []string{lost, skipped, "[incomplete]"}, 1},
		{"fetches when no terminal event came", "mixed", true, "Voilà, counting.\nIt has 10.\n", []string{ran, skipped, "[completed]"}, 0},
		{"tells a cancel from a cut", "cancel", false, "Voilà, \n", []string{lost, "[cancelled]"}, 1},
		{"reports a failure", "break", false, "Voilà, counting.\n", []string{lost, "[failed: The "}, 1},
	}
	e := newEngine(t, count)
	server := e.serve(t)
	examples := map[string]program{
		"python": python("background"), "typescript": node("background"), "go": {filepath.Join(prepared, "background")},
	}
	for language, example := range examples {
		for _, c := range cases {
			t.Run(language+" "+c.name, func(t *testing.T) {
				t.Parallel()
				question := c.ending + "-" + language
				url := relay{
					cut: func(rest io.Reader) error {
						if !c.fetched {
							return io.ErrUnexpectedEOF
						}
						e.open(question)
						_, err := io.Copy(io.Discard, rest)
						assert.NoError(t, err)
						return io.EOF
					},
					resumed: func(id string) {
						switch {
						case c.fetched:
							t.Error("the example resumed a response that it knew had ended")
						case c.ending == "cancel":
							assert.Equal(t, http.StatusOK, server.For(t).Do(http.MethodPost, "/v1/responses/"+id+"/cancel", "").Status)
						default:
							e.open(question)
						}
					},
				}.start(t, server.URL)

				args := []string{"--tool", question}
				if c.ending == "plain" {
					args = args[1:]
				}
				result := slices.Concat(example, args).run(t, "RESPOOL_URL="+url+"/v1")
				require.Equal(t, c.stdout, result.Stdout, result.Stderr)
				lines := slices.Collect(strings.Lines(result.Stderr))
				require.Len(t, lines, len(c.stderr))
				for i, start := range c.stderr {
					require.True(t, strings.HasPrefix(lines[i], start), "%q does not start with %q", lines[i], start)
				}
				require.Equal(t, c.code, result.Code)
			})
		}
	}
}
