package fold

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the expected lines of the scenarios, and of an unreleased version's golden files")

const testID = "resp_000000000000000000000000000000000001"

// TestScenarios plays each file under testdata. A scenario starts with
// "request" and the request's settings. Each further line is a delta: its kind,
// then a quoted text, JSON for its other fields, or both; "..." if it runs on.
// The indented lines under a delta are what the fold makes of it.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			got := play(t, Newest, string(want), summarise)
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
				return
			}
			require.Equal(t, string(want), got)
		})
	}
}

// A describer returns the lines that a script shows for an event.
type describer func(t *testing.T, f *Fold, event events.Event) string

// play runs a script on one version of the fold, and returns the script with its expected lines written anew.
func play(t *testing.T, version int, script string, describe describer) string {
	var (
		out strings.Builder
		f   *Fold
		log []events.Event
	)
	showEvents := func() {
		for _, event := range f.Take().Events {
			log = append(log, event)
			out.WriteString(describe(t, f, event))
		}
	}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "    ") {
			continue
		}
		out.WriteString(line)
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if word == "" || word == "#" {
			continue
		}
		if word == "request" {
			var request events.Request
			require.NoError(t, json.Unmarshal([]byte(rest), &request), line)
			if request.Compaction != nil {
				request.Compaction.Cipher = events.NewReasoningCipher(nil, "tenant", [16]byte{})
			}
			f, log = begin(t, version, &request), nil
			showEvents()
			continue
		}
		before := f.State()
		f.Apply(parseDelta(t, word, rest, before))
		showEvents()
		if state := f.State(); state.Attempt != before.Attempt && f.Resume() != nil && f.Resume().Step != nil {
			fmt.Fprintf(&out, "    attempt %d after %s: %s\n", state.Attempt, f.Verdict().Rule, describeStep(f.Resume()))
		} else if state.Attempt != before.Attempt {
			fmt.Fprintf(&out, "    attempt %d after %s, from %s\n", state.Attempt, f.Verdict().Rule, describeResume(f.Resume()))
		} else if state.Status.Ended() {
			_, err := testkit.CheckLog(log)
			require.NoError(t, err, line)
		}
	}
	return out.String()
}

func begin(t *testing.T, version int, request *events.Request) *Fold {
	f, err := NewVersion(version, testID, 100, request)
	require.NoError(t, err)
	return f
}

// describeResume names its fields itself, so that events.Resume can grow without changing a golden file.
func describeResume(r *events.Resume) []byte {
	if r == nil {
		return []byte("null")
	}
	return events.JSON(struct {
		Engine    string `json:"engine"`
		Model     string `json:"model"`
		Format    string `json:"format,omitzero"`
		Reasoning string `json:"reasoning,omitzero"`
		Text      string `json:"text,omitzero"`
		Tokens    int    `json:"tokens"`

		Transcript *events.Transcript `json:"transcript,omitzero"`
	}{r.Engine, r.Model, r.Format, r.Reasoning, r.Text, r.Tokens, r.Transcript})
}

func describeStep(resume *events.Resume) string {
	step := resume.Step
	if step.Tasks != nil {
		return "tasks " + string(events.JSON(step.Tasks))
	}
	request := step.Request(&events.Request{})
	var names []string
	for _, tool := range request.CallableTools() {
		names = append(names, tool.Name)
	}
	text := fmt.Sprintf("offers %v (%s)", names, cmp.Or(step.ToolChoice.Mode, events.ChooseAuto))
	if step.MaxOutputTokens != nil {
		text += fmt.Sprintf(", %d tokens", *step.MaxOutputTokens)
	}
	if resume.Transcript != nil {
		text += ", goes on from " + string(events.JSON(resume.Transcript.Segments))
	}
	if step.ReplacesItems {
		return text + ", reads only " + describeItems(step.Items)
	}
	return text + ", reads also " + describeItems(step.Items)
}

func describeItems(items []events.Item) string {
	var texts []string
	for _, item := range items {
		text := strings.NewReplacer(events.SummaryPreface, "(summary) ", summaryRequest, "(summarise)").Replace(item.Text())
		texts = append(texts, item.Name+text)
	}
	return fmt.Sprintf("%q", texts)
}

// describeHosted shows what respool itself has put into an item.
func describeHosted(t *testing.T, item *events.Item) string {
	switch {
	case item.Type == events.CompactionItem:
		compacted, err := events.DecryptCompacted(nil, "tenant", item.Encrypted)
		require.NoError(t, err)
		return " " + describeItems(compacted.ForModel())
	case item.MCP == nil:
		return ""
	case item.MCP.Error != nil:
		return " " + string(events.JSON(item.MCP.Error))
	case item.Output != nil:
		return fmt.Sprintf(" %q", item.Output.Text)
	}
	return ""
}

func parseDelta(t *testing.T, word, rest string, state State) *events.Delta {
	d := &events.Delta{}
	for kind := range events.DeltaKind(255) {
		if kind.String() == word {
			d.Kind = kind
		}
	}
	require.NotZero(t, d.Kind, word)
	if quoted, err := strconv.QuotedPrefix(rest); err == nil {
		d.Text, _ = strconv.Unquote(quoted)
		rest = strings.TrimSpace(rest[len(quoted):])
	}
	rest, d.RunsOn = strings.CutSuffix(rest, "...")
	var fields any = d
	switch d.Kind {
	case events.KindStart:
		d.Start = &events.Start{Attempt: state.Attempt, IsExecutor: state.ForExecutor}
		fields = d.Start
	case events.KindCall:
		d.Call = &events.CallHead{}
		fields = d.Call
	case events.KindUsage:
		fields = &d.Usage
	case events.KindTool:
		fields = &d.Tool
	case events.KindRaw:
		fields = &d.Raw
	case events.KindError, events.KindRefused:
		fields = &d.Problem
	}
	if rest != "" {
		require.NoError(t, json.Unmarshal([]byte(rest), fields), rest)
	}
	return d
}

// summarise leaves out the events that only frame others, which CheckLog covers.
func summarise(t *testing.T, f *Fold, event events.Event) string {
	p, err := event.Payload()
	require.NoError(t, err)
	var text string
	switch r := p.Response; {
	case p.Type == events.ItemAdded:
		text = strings.TrimSpace(fmt.Sprintf("open %d %s %s %s", *p.OutputIndex, p.Item.Type, p.Item.Name, p.Item.CallID))
		if more := p.Item.Namespace + p.Item.Phase; more != "" {
			text += " (" + more + ")"
		}
	case p.Type == events.ItemDone:
		text = fmt.Sprintf("done %d %s", *p.OutputIndex, p.Item.Status)
		if p.Item.Type == events.ToolSearchCall {
			text += " " + p.Item.Arguments
		}
		text += describeHosted(t, p.Item)
	case p.Delta != "":
		text = fmt.Sprintf("%s %d %q", strings.TrimPrefix(string(p.Type), "response."), *p.OutputIndex, p.Delta)
		for _, logprob := range p.Logprobs {
			text += fmt.Sprintf(" [%q with %d alternatives]", logprob.Token, len(logprob.Top))
		}
	case p.Type.Terminal():
		text = fmt.Sprintf("%s: %s by rule %s", p.Type, r.Status, f.Verdict().Rule)
		if r.IncompleteDetails != nil {
			text += ", reason " + r.IncompleteDetails.Reason
		}
		if r.Usage != nil {
			text += fmt.Sprintf(", usage %d+%d", r.Usage.InputTokens, r.Usage.OutputTokens)
		}
		if r.Usage != nil && r.Usage.OutputDetails.ReasoningTokens > 0 {
			text += fmt.Sprintf(" (%d reasoning)", r.Usage.OutputDetails.ReasoningTokens)
		}
		if r.StopSequence != "" {
			text += fmt.Sprintf(", stopped at %q", r.StopSequence)
		}
		if correction := f.Correction(); correction != "" {
			text += ", corrected: " + string(correction)
		}
		if r.Error != nil {
			text += fmt.Sprintf(", %s: %s", r.Error.Code, r.Error.Message)
		}
	default:
		return ""
	}
	return "    " + text + "\n"
}
