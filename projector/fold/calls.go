package fold

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/foldversion"
)

// calls assembles tool calls from fragments. Engines leave out indexes and ids,
// repeat them, renew them on every fragment and split names; all of that is
// absorbed here.
type calls struct {
	out     *output
	rules   *foldversion.Rules
	request *events.Request
	all     []*call
	// waiting are the calls that have no item yet, since an item's name cannot change once shown.
	waiting []*call
	// opened counts the calls that have an item, and ids are their call ids.
	opened int
	ids    map[string]bool
	// permitted counts those of them that tool_choice allows.
	permitted int

	// loop is nil unless the model may call MCP servers. hosted counts the calls that are to be made to them.
	loop   *toolLoop
	hosted int
	// forClient counts the calls that the client is to run or to approve.
	forClient int
	// overLimit says that max_tool_calls has dropped a call.
	overLimit bool
}

type call struct {
	item
	engineIndex *int
	engineID    string
	// buffered is arguments that came before the name, or are so far only whitespace.
	buffered strings.Builder
	// hasArguments says that more than whitespace has been buffered.
	hasArguments bool
	// echo marks a call that may be only the last one's name said again. It
	// becomes real if arguments follow.
	echo bool
	// forbidden marks a call that tool_choice rules out.
	forbidden bool
	// isOverLimit marks a call of an MCP server that max_tool_calls drops.
	isOverLimit bool
	// placeholder says that the arguments are an engine's {}, which real ones may yet replace.
	placeholder bool
	// cumulative says that each fragment repeats the arguments so far, and ambiguous is one that may. See repeats.go.
	cumulative bool
	ambiguous  string
}

// isTruncated reports whether the call was cut before its end.
// Arguments that are merely malformed were finished, badly, by the model.
func (it *item) isTruncated() bool {
	arguments := it.text.String()
	if it.cut || it.name == "" || IsTruncatedJSON(arguments) {
		return true
	}
	return it.input != nil && it.input.isTruncated(arguments)
}

// IsTruncatedJSON reports whether arguments are the unfinished start of a JSON value.
func IsTruncatedJSON(arguments string) bool {
	return errors.Is(readValue(arguments), io.ErrUnexpectedEOF)
}

// malformed reports whether arguments start with neither a JSON value nor part of one.
func malformed(arguments string) bool {
	err := readValue(arguments)
	return err != nil && !errors.Is(err, io.ErrUnexpectedEOF)
}

func readValue(arguments string) error {
	return json.NewDecoder(strings.NewReader(arguments)).Decode(new(json.RawMessage))
}

// isOpened reports whether the call has been given its item.
func (c *call) isOpened() bool { return c.status != "" }

// finished reports whether the call has a name and all of its arguments.
func (c *call) finished() bool { return c.text.Len() > 0 && !c.isTruncated() }

// addFragment takes an engine's fragment of a call. It returns false if that adds to a call
// which has already been completed.
func (cs *calls) addFragment(head *events.CallHead, arguments string) bool {
	c := cs.find(head)
	if c != nil && head.ID != "" && head.ID == c.engineID && head.Name == c.name && arguments == c.text.String() && c.finished() {
		return true // the finished call, sent once more
	}
	if cs.rules.DropsRepeatedArguments && c != nil && c.isAddressedBy(head) {
		if c.isRepeat(arguments) {
			return true
		}
		if c.placeholder && c.status == events.InProgress && startsObject(arguments) {
			c.dropPlaceholder()
		}
	}
	if c == nil || cs.startsAnother(c, head, arguments) {
		next := &call{engineIndex: head.Index}
		next.echo = c != nil && head.Name == c.name && (head.ID == "" || head.ID == c.engineID)
		c = cs.start(next)
	}
	if !c.isOpened() {
		if c.engineID == "" {
			c.engineID = head.ID
		}
		if strings.HasPrefix(head.Name, c.name) {
			c.name = head.Name
		} else {
			c.name += head.Name
		}
	}
	if !cs.rules.DropsRepeatedArguments || c.status == events.Completed {
		return cs.add(c, arguments)
	}
	accepted := cs.add(c, c.takeNew(arguments))
	c.awaitsArguments = c.placeholder && c.tool != nil && hasParameters(c.tool)
	return accepted
}

// find returns the call that a fragment most likely belongs to.
func (cs *calls) find(head *events.CallHead) *call {
	var latest *call
	for _, c := range slices.Backward(cs.all) {
		if head.Index != nil && c.engineIndex != nil && *head.Index != *c.engineIndex {
			continue
		}
		if head.ID == "" || head.ID == c.engineID {
			return c
		}
		if latest == nil {
			latest = c
		}
	}
	return latest
}

// tool returns the offered function of this name, or nil.
func (cs *calls) tool(name string) *events.Tool {
	at := slices.IndexFunc(cs.request.Tools, func(tool events.Tool) bool { return tool.Name == name })
	if at < 0 {
		return nil
	}
	return &cs.request.Tools[at]
}

func (cs *calls) offered(name string) bool { return cs.tool(name) != nil }

// startsAnother reports whether a fragment that find matched to c starts another call instead.
func (cs *calls) startsAnother(c *call, head *events.CallHead, arguments string) bool {
	arguments = strings.TrimSpace(arguments)
	opens := arguments == "" || arguments[0] == '{'
	switch {
	case head.Name == "" || c.name == "":
		return false
	case head.ID != "" && c.engineID != "" && head.ID != c.engineID:
		return opens || head.Name != c.name || !c.isTruncated()
	case !c.isOpened(): // the name may still be coming in pieces
		return head.Name != c.name && cs.offered(c.name) && cs.offered(head.Name)
	case head.Name != c.name:
		return true
	}
	return opens && c.finished()
}

func (cs *calls) start(c *call) *call {
	cs.openNamed()
	c.kind = events.KindCall
	cs.all = append(cs.all, c)
	cs.waiting = append(cs.waiting, c)
	return c
}

// add appends to a call's arguments. It returns false if it is too late for that.
func (cs *calls) add(c *call, arguments string) bool {
	switch {
	case c.status == events.Completed:
		return isBlank(arguments)
	case arguments == "" && c.buffered.Len() == 0:
		return true
	case c.text.Len() == 0:
		c.buffered.WriteString(arguments)
		c.hasArguments = c.hasArguments || !isBlank(arguments)
		if c.name == "" || !c.hasArguments {
			return true
		}
		c.echo = false
		cs.openNamed()
		arguments = c.buffered.String()
		c.buffered.Reset()
	}
	cs.out.add(&c.item, arguments, nil)
	return true
}

// openNamed opens each waiting call that has a name.
func (cs *calls) openNamed() {
	cs.waiting = slices.DeleteFunc(cs.waiting, func(c *call) bool {
		if c.name == "" || c.echo {
			return false
		}
		cs.open(c)
		return true
	})
}

// flush adds the fragments that are still buffered, and opens every waiting call that has a name or arguments.
func (cs *calls) flush() {
	for _, c := range cs.all {
		if c.ambiguous != "" {
			cs.add(c, c.resolveAmbiguous(""))
		}
	}
	cs.openNamed()
	for _, c := range cs.waiting {
		if c.hasArguments {
			cs.open(c)
			cs.out.add(&c.item, c.buffered.String(), nil)
		}
	}
}

// open gives a call its id and its item.
func (cs *calls) open(c *call) {
	if cs.ids == nil {
		cs.ids = map[string]bool{}
	}
	c.callID = c.engineID
	isInHistory := cs.rules.AvoidsEarlierCallIDs && cs.request.EarlierCallIDs.Contains(c.callID)
	if !looksUnique(c.callID) || cs.ids[c.callID] || isInHistory {
		c.callID = "call_" + cs.digest()[:24]
	}
	cs.ids[c.callID] = true

	function, _ := cs.request.FunctionFor(c.name)
	c.tool = cs.tool(function)
	c.route = cmp.Or(cs.request.Routes[function], events.Route{Name: c.name})
	c.route.Search = c.route.Search && cs.rules.JSON.ToolSearch
	if c.route.Custom {
		c.input = &customInput{}
	}

	cs.host(c, function)

	c.forbidden = cs.rules.EnforcesToolChoice && cs.request.ToolChoice.Forbids(function) && !c.isOverLimit
	c.hidden = c.forbidden || c.isOverLimit || cs.request.SingleCall && cs.permitted > 0
	c.withheld = (c.withheld || cs.rules.WithholdsCalls && cs.request.WholeCalls) && !c.hidden
	c.postponed = c.postponed || c.withheld
	cs.opened++
	if !c.forbidden && !c.isOverLimit {
		cs.permitted++
	}
	switch {
	case c.hidden:
	case c.hosted != nil && c.hosted.view.Type == events.MCPCall:
		cs.hosted++
	default:
		cs.forClient++
	}
	cs.out.begin(&c.item)
}

// digest returns hex digits that are unique to the response's next call.
func (cs *calls) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", cs.out.responseID, cs.opened))
	return hex.EncodeToString(sum[:])
}

// looksUnique reports whether an engine's call id is worth keeping. Some chat
// templates need their own ids back, but ids such as "call_0" recur in every
// turn, and clients take two calls with one id for the same call.
func looksUnique(id string) bool {
	return len(id) >= 9 && len(id) <= 64 && !strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' })
}

func (cs *calls) anyTruncated() bool {
	return slices.ContainsFunc(cs.all, func(c *call) bool { return c.status == events.InProgress && c.isTruncated() })
}
