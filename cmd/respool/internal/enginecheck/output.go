package enginecheck

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"respool/internal/terminal"
)

// ErrFalseClaims is for a battery that ran to its end, and has printed a failure.
var ErrFalseClaims = errors.New("respool would claim something false on this engine")

// A Subject is what was checked.
type Subject struct {
	URL string `json:"url"`
	// Engine is the kind of engine that respool takes it for.
	Engine string `json:"engine"`
	Model  string `json:"model"`
	Parser string `json:"parser,omitzero"`
}

// A Report is the whole of the JSON output.
type Report struct {
	Subject
	Results []Result        `json:"results"`
	Summary map[Outcome]int `json:"summary"`
}

// An Output prints results as text while they come, or as one JSON object at the end.
type Output struct {
	To   io.Writer
	JSON bool

	report Report
	err    error
}

func (o *Output) printf(format string, args ...any) {
	if !o.JSON && o.err == nil {
		_, o.err = fmt.Fprintf(o.To, format, args...)
	}
}

func (o *Output) begin(subject Subject) {
	o.report = Report{Subject: subject, Summary: map[Outcome]int{Holds: 0, Fails: 0, Limited: 0, Untested: 0}}
	parser := "the engine"
	if subject.Parser != "" {
		parser = "respool, as " + subject.Parser
	}
	o.printf("engine     %s (%s)\n", terminal.Plain(subject.URL), terminal.Plain(cmp.Or(subject.Engine, "unknown")))
	o.printf("model      %s\n", terminal.Plain(subject.Model))
	o.printf("parsed by  %s\n\n", parser)
}

func (o *Output) add(result Result) {
	o.report.Results = append(o.report.Results, result)
	o.report.Summary[result.Outcome]++
	outcome := string(result.Outcome)
	if result.Outcome == Fails {
		outcome = "FAILS"
	}
	o.printf("%-9s %-23s %s\n", outcome, result.Check, terminal.Plain(result.Detail))
	for _, example := range result.Examples {
		o.printf("%12s%s\n", "", terminal.Plain(example))
	}
}

func (o *Output) end() error {
	count := o.report.Summary
	o.printf("\n%d hold, %d fail, %d limited, %d untested.\n", count[Holds], count[Fails], count[Limited], count[Untested])
	if count[Fails] > 0 {
		o.printf("On this engine and model, respool would claim something false.\n")
	}
	if o.JSON {
		encoder := json.NewEncoder(o.To)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		o.err = encoder.Encode(o.report)
	}
	switch {
	case o.err != nil:
		return fmt.Errorf("print the results: %w", o.err)
	case count[Fails] > 0:
		return ErrFalseClaims
	}
	return nil
}
