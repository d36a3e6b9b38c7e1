package report

import (
	"fmt"
	"strings"

	"respool/audit"
	"respool/internal/terminal"
)

// describeFinding returns a line that says where and what, and indented lines of evidence.
func describeFinding(f audit.Finding) string {
	where := []string{string(f.Severity)}
	if f.Line > 0 {
		where = append(where, fmt.Sprint("line ", f.Line))
	}
	if f.ResponseID != "" {
		where = append(where, terminal.Plain(f.ResponseID))
	}
	if f.Sequence != nil {
		where = append(where, fmt.Sprint("event ", *f.Sequence))
	}
	if f.Item != nil {
		where = append(where, strings.TrimSpace(fmt.Sprintf("item %d %s", *f.Item, terminal.Plain(f.ItemID))))
	}
	text := fmt.Sprintf("%s  [%s]\n  %s\n", strings.Join(where, "  "), f.Code, terminal.Plain(f.Message))
	storedLabel := "stored"
	if f.Line > 0 {
		storedLabel = "found"
	}
	for _, line := range [][2]string{{"field", f.Field}, {storedLabel, f.Stored}, {"derived", f.Derived}} {
		if line[1] != "" {
			text += fmt.Sprintf("  %-8s %s\n", line[0], terminal.Plain(line[1]))
		}
	}
	if f.Delta != nil {
		text += fmt.Sprintf("  %-8s %s\n", "delta", describeDelta(f.Delta))
	}
	return text
}

func describeDelta(d *audit.Delta) string {
	text := fmt.Sprintf("%d: %s", d.Index, d.Kind)
	switch {
	case d.Problem != nil:
		return fmt.Sprintf("%s %.80q", text, d.Problem.Message)
	case d.Usage != nil:
		return fmt.Sprintf("%s of %s", text, counted(d.Usage.OutputTokens, "output token"))
	case d.Call != nil && d.Call.Name != "":
		return fmt.Sprintf("%s %.80q %.80q", text, d.Call.Name, d.Text)
	case d.Text != "" || d.Delta.Kind.IsModelOutput():
		return fmt.Sprintf("%s %.80q", text, d.Text)
	}
	return text
}

// describeReport says how one response ended, and why.
func describeReport(r *audit.Report) string {
	var text strings.Builder
	if v := r.Verdict; v == nil {
		fmt.Fprintf(&text, "%s  %s\n", terminal.Plain(r.ID), terminal.Plain(string(r.Status)))
	} else {
		fmt.Fprintf(&text, "%s  %s, by rule %s\n  %s\n",
			terminal.Plain(r.ID), terminal.Plain(string(v.Status)), terminal.Plain(string(v.Rule)), terminal.Plain(v.Reason))
		if v.Delta != nil {
			fmt.Fprintf(&text, "  decided by delta %s\n", describeDelta(&r.Deltas[*v.Delta]))
		}
	}
	for _, a := range r.Attempts {
		work := a.Engine
		if a.UsesTools {
			work = "tools"
		}
		fmt.Fprintf(&text, "  attempt %d  %s", a.Number, terminal.Plain(work+" on "+a.Worker))
		if a.Parser != "" {
			fmt.Fprintf(&text, ", parsed as %s", terminal.Plain(a.Parser))
		}
		if a.Failover {
			fmt.Fprintf(&text, ", failed over: %s", terminal.Plain(a.Reason))
		}
		text.WriteByte('\n')
	}
	for _, item := range r.Items {
		fmt.Fprintf(&text, "  item %d     %s\n", item.Index, terminal.Plain(fmt.Sprint(item.Status, " ", item.Type)))
	}
	return text.String()
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, ok := strings.CutSuffix(noun, "y"); ok {
		noun = stem + "ie"
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
