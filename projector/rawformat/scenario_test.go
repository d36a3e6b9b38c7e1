package rawformat_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/projector/rawformat"
)

var update = flag.Bool("update", false, "rewrite the expected pieces in testdata")

// A scenario file contains paragraphs of commands, each followed by the indented
// pieces that it returns:
//
//	new [no-tools] [no-repair] [thought|answer|unknown] [continued]
//	feed TEXT
//	flush [finished|cut]
//
// In text, ⏎ is a newline and ␣ is a space at either end.
type scenario struct {
	options rawformat.Options
	// lines are the comments and commands, and text is all that they feed.
	lines []string
	text  string
}

func offeredTools() []rawformat.Tool {
	return []rawformat.Tool{
		{Name: "clock"},
		{Name: "tide", Parameters: json.RawMessage(`{"type": "object", "properties": {
			"port": {"type": "string"}, "days": {"type": "integer"}, "depth": {"type": "number"},
			"metric": {"type": "boolean"}, "note": {"type": ["string", "null"]},
			"hours": {"type": "array"}, "boat": {"type": "object"},
			"legs": {"type": "array", "items": {"properties": {"miles": {"type": "number"}, "stops": {"type": "array"}}}}}}`)},
	}
}

var flushCommands = map[string]rawformat.Ending{
	"flush":          rawformat.EndingUnknown,
	"flush finished": rawformat.EndingFinished,
	"flush cut":      rawformat.EndingCut,
}

func scenarioPath(format string) string { return filepath.Join("testdata", format+".txt") }

func fedText(line string) (string, bool) {
	text, ok := strings.CutPrefix(line, "feed ")
	return strings.NewReplacer("⏎", "\n", "␣", " ").Replace(text), ok
}

func readScenarios(t testing.TB, format string) []scenario {
	file, err := os.ReadFile(scenarioPath(format))
	require.NoError(t, err)
	var scenarios []scenario
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(file)), "\n\n") {
		var s scenario
		for line := range strings.SplitSeq(paragraph, "\n") {
			if strings.HasPrefix(line, " ") {
				continue
			}
			s.lines = append(s.lines, line)
			if text, ok := fedText(line); ok {
				s.text += text
			} else if words, ok := strings.CutPrefix(line, "new"); ok {
				s.options = parseOptions(t, words)
			}
		}
		scenarios = append(scenarios, s)
	}
	return scenarios
}

func parseOptions(t testing.TB, words string) rawformat.Options {
	o := rawformat.Options{Tools: offeredTools(), Repair: true}
	for word := range strings.FieldsSeq(words) {
		switch word {
		case "no-tools":
			o.Tools = nil
		case "no-repair":
			o.Repair = false
		case "unknown":
			o.Start = rawformat.StartUnknown
		case "thought":
			o.Start = rawformat.StartThought
		case "answer":
			o.Start = rawformat.StartAnswer
		case "continued":
			o.Continued = true
		default:
			require.Failf(t, "unknown option", "%q", word)
		}
	}
	return o
}

func (s scenario) play(t testing.TB, format string) string {
	p := newParser(t, format, s.options)
	var b strings.Builder
	for _, line := range s.lines {
		fmt.Fprintln(&b, line)
		var pieces []rawformat.Piece
		if text, ok := fedText(line); ok {
			pieces = p.Feed(text)
		} else if ending, ok := flushCommands[line]; ok {
			pieces = p.FlushAt(ending)
		}
		for _, piece := range pieces {
			fmt.Fprintln(&b, "   ", strings.TrimSpace(piece.Kind.String()+" "+visible(piece.Text)))
		}
	}
	return b.String()
}

func visible(text string) string {
	if rest, ok := strings.CutPrefix(text, " "); ok {
		text = "␣" + rest
	}
	if rest, ok := strings.CutSuffix(text, " "); ok {
		text = rest + "␣"
	}
	return strings.ReplaceAll(text, "\n", "⏎")
}

func TestScenarios(t *testing.T) {
	for _, format := range rawformat.Names() {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			var played []string
			for _, s := range readScenarios(t, format) {
				played = append(played, s.play(t, format))
				for cut := range len(s.text) + 1 {
					checkAnyText(t, format, s.options, s.text[:cut], 1)
				}
			}
			got := strings.Join(played, "\n")
			if *update {
				require.NoError(t, os.WriteFile(scenarioPath(format), []byte(got), 0o644))
			}
			want, err := os.ReadFile(scenarioPath(format))
			require.NoError(t, err)
			require.Equal(t, string(want), got)
		})
	}
}
