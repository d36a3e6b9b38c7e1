package fold

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/foldversion"
	"respool/internal/schemacheck"
)

// checks compares finished output with what the request demanded of it.
type checks struct {
	rules   *foldversion.Rules
	schemas schemacheck.Checker
	// unchecked says that some JSON could not be checked against its schema.
	unchecked bool
}

func isStrict(strict *bool) bool { return strict != nil && *strict }

func (c *checks) breaksSchema(schema json.RawMessage, text string) bool {
	result := c.schemas.Check(schema, text)
	c.unchecked = c.unchecked || result == schemacheck.Unchecked
	return result == schemacheck.Invalid
}

// callFault returns why a call whose arguments have all come must not be run, or nothing if it may be.
// The messages are stored, so they quote no library.
func (c *checks) callFault(it *item) string {
	// Any text is a custom tool's input, and nobody runs a hidden call. A hosted call's fault goes to the model.
	if it.fault != "" || it.input != nil || it.hidden || it.hosted != nil {
		return it.fault
	}
	arguments := it.text.String()
	if arguments == "" {
		arguments = noArguments
	}
	hasStrictSchema := c.rules.ChecksSchemas && it.tool != nil && isStrict(it.tool.Strict) && startsObject(string(it.tool.Parameters))
	switch {
	case c.rules.RequiresObjectArguments && !startsObject(arguments) && json.Valid([]byte(arguments)):
		it.fault = fmt.Sprintf("The model called %+.80q with arguments that are not a JSON object.", it.route.Name)
	case hasStrictSchema && c.breaksSchema(it.tool.Parameters, arguments):
		it.fault = fmt.Sprintf("The model called %+.80q with arguments that break its strict schema.", it.route.Name)
	}
	return it.fault
}

// answerFault returns how a finished answer breaks its format, or nothing if it does not.
func (c *checks) answerFault(format events.Format, answer string) string {
	hasStrictSchema := format.Type == events.FormatJSONSchema && isStrict(format.Strict)
	switch {
	case !hasStrictSchema && format.Type != events.FormatJSONObject:
		return ""
	case !json.Valid([]byte(answer)):
		return "The model's answer is not JSON, which the request's format demands."
	case hasStrictSchema && c.breaksSchema(format.Schema, answer):
		return "The model's answer breaks the request's strict JSON schema."
	}
	return ""
}

// checkOutput adds to the evidence what is wrong with output that the model has finished.
func (f *Fold) checkOutput() {
	r := &f.run
	r.fault = f.calls.forbiddenFault()
	r.ForbiddenCall = r.fault != ""
	if r.fault == "" {
		r.fault = f.openCallFault()
		r.InvalidCall = r.fault != ""
	}
	if r.fault == "" && f.mustCheckAnswer() {
		r.fault = f.out.checks.answerFault(f.request.Format, f.answer())
		r.InvalidAnswer = r.fault != ""
	}
	r.Unchecked = f.out.checks.unchecked
}

func (f *Fold) openCallFault() string {
	for _, it := range f.out.open {
		if it.kind != events.KindCall {
			continue
		}
		if fault := f.out.checks.callFault(it); fault != "" {
			return fault
		}
	}
	return ""
}

func (f *Fold) mustCheckAnswer() bool {
	if !f.rules.ChecksSchemas || !f.request.Format.IsJSON() {
		return false
	}
	// A call or a refusal takes the place of the answer.
	refused := slices.ContainsFunc(f.stepItems(), func(it *item) bool { return it.kind == events.KindRefusal })
	if refused || f.calls.permitted > 0 || f.calls.overLimit {
		return false
	}
	// An engine's grammar vouches only for an answer that it produced in one piece, from start to end, with no tools to allow for.
	wasCut := f.Stopped() || f.run.stop != ""
	enforced := f.run.model.EnforcesSchema && f.earlier.resume == nil && !wasCut && len(f.request.CallableTools()) == 0
	return !enforced
}

// answer returns the text of the messages, less any commentary.
func (f *Fold) answer() string {
	var answer strings.Builder
	for _, it := range f.stepItems() {
		if it.kind == events.KindText && it.phase != events.Commentary {
			answer.WriteString(it.text.String())
		}
	}
	return answer.String()
}

// forbiddenFault returns a message if the model made calls, and tool_choice forbids them all.
func (cs *calls) forbiddenFault() string {
	at := slices.IndexFunc(cs.all, func(c *call) bool { return c.forbidden })
	if at < 0 || cs.permitted > 0 {
		return ""
	}
	return fmt.Sprintf("The model called %+.80q, which tool_choice does not allow.", cs.all[at].route.Name)
}
