package fold

import (
	"bytes"
	"encoding/json"
	"strings"

	"respool/events"
)

// Some engines send more than a call's arguments, once each:
//
//   - a placeholder such as {} with the name, and then the real arguments;
//   - the whole arguments, or {}, once more at the end;
//   - in each fragment, all the arguments so far.
//
// This file keeps only what is new.

// noArguments is what a placeholder stands for, if no other arguments follow.
const noArguments = "{}"

func isPlaceholder(fragment string) bool {
	fragment = strings.TrimSpace(fragment)
	return fragment == noArguments || fragment == "null" || fragment == `""`
}

func startsObject(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "{") }

// isAddressedBy reports whether a fragment that find matched to the call cannot be the start of another.
func (c *call) isAddressedBy(head *events.CallHead) bool {
	switch {
	case head.Name == "":
		return true
	case head.Name != c.name:
		return false
	case head.ID != "":
		return head.ID == c.engineID
	}
	// Without an id, the name may start a second call. That is unlikely only if the first still awaits its arguments.
	return c.awaitsArguments && head.Index != nil && c.engineIndex != nil
}

// isRepeat reports whether a fragment only says again what the call has in whole.
func (c *call) isRepeat(fragment string) bool {
	if c.placeholder {
		return isBlank(fragment) || isPlaceholder(fragment)
	}
	soFar := strings.TrimSpace(c.text.String())
	if !strings.HasSuffix(soFar, "}") || !startsObject(fragment) {
		return false
	}
	var again, first bytes.Buffer
	if json.Compact(&again, []byte(fragment)) != nil || json.Compact(&first, []byte(soFar)) != nil {
		return false
	}
	return again.String() == noArguments || again.String() == first.String()
}

// dropPlaceholder makes way for the real arguments. Clients have seen nothing of the placeholder.
func (c *call) dropPlaceholder() {
	c.text.Reset()
	c.placeholder, c.postponed = false, c.withheld
	if c.input != nil {
		c.input = &customInput{}
	}
}

// takeNew returns the part of a fragment that is to be added to the arguments now.
func (c *call) takeNew(fragment string) string {
	soFar := c.text.String()
	switch {
	case fragment == "":
		return ""
	case soFar == "" && c.name != "" && !c.hasArguments && isPlaceholder(fragment):
		c.placeholder, c.postponed = true, true
		return noArguments
	case c.ambiguous != "":
		return c.resolveAmbiguous(fragment)
	}
	c.placeholder = false
	rest, repeats := strings.CutPrefix(fragment, soFar)
	switch {
	case !repeats || !startsObject(soFar):
		return fragment
	case c.cumulative || malformed(soFar+fragment):
		c.cumulative = true
		return rest
	case rest == "":
		return fragment
	}
	// After {"a": the fragment {"a":1} may be a nested object, or all the arguments. What follows tells which.
	c.ambiguous = fragment
	return ""
}

// resolveAmbiguous returns what the ambiguous fragment and the next one add. next is empty at the end of the stream.
func (c *call) resolveAmbiguous(next string) string {
	ambiguous := c.ambiguous
	c.ambiguous = ""
	switch {
	case strings.HasPrefix(next, ambiguous):
		c.cumulative = true
		return next[c.text.Len():]
	case next == "" && json.Valid([]byte(ambiguous)):
		return ambiguous[c.text.Len():]
	}
	return ambiguous + next
}

// hasParameters reports whether a function declares any parameter.
func hasParameters(tool *events.Tool) bool {
	var schema struct {
		Properties map[string]json.RawMessage `json:"properties"`
	}
	return json.Unmarshal(tool.Parameters, &schema) == nil && len(schema.Properties) > 0
}
