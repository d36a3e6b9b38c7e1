package fold

import (
	"slices"
	"strings"

	"respool/events"
	"respool/internal/eventjson"
)

// An output writes items as events. It knows when an item may close, and
// nothing of engines.
type output struct {
	layout     eventjson.Layout
	responseID string
	// summaries shows reasoning as summary events, which some clients need.
	summaries bool
	// cipher, if it is set, adds encrypted_content to reasoning items.
	cipher *events.ReasoningCipher
	// checks says whether a call may be completed.
	checks *checks
	// next is the next event's sequence number.
	next  int
	items []*item
	open  []*item
	// stepStart is the index of the current step's first item.
	stepStart int
	// drafting says that the model's items are not shown. They go to drafts.
	drafting bool
	drafts   []*item
	// begun counts the step's items, and also the calls that are withheld.
	begun int
	// staysEmpty says that a response with no item completes so, and not with an empty message.
	staysEmpty bool
	// full says that no further item is shown, and overflowed that one has begun all the same.
	full, overflowed bool

	// These are what the next take returns. long has the pieces of the events that have no Data, in order.
	events  []events.Event
	long    []eventjson.Pieces
	changed []*item
}

// An item is an output item, of the kind of delta that fills it.
type item struct {
	kind     events.DeltaKind
	index    int
	id       string
	status   events.Status
	text     strings.Builder
	logprobs []events.Logprob
	template *eventjson.DeltaTemplate

	phase string

	callID string
	// name is what the engine calls the function, and route what the client does.
	name  string
	route events.Route
	// tool is nil for the call of a function that was not offered.
	tool *events.Tool
	// input is set for a custom tool's call. Clients then see its text, and not the raw arguments.
	input *customInput
	// cut marks a call that a parser saw end before its arguments did.
	cut bool
	// hidden marks a call that parallel_tool_calls:false or tool_choice drops. It has a status
	// like any other, and no events.
	hidden bool
	// withheld marks a call that has no events until it is completed, and none at all otherwise.
	// Even its name is kept back, because some clients run a call that has only a name.
	withheld bool
	// postponed marks a call whose arguments are shown in one delta, when it closes.
	postponed bool
	// awaitsArguments marks a call that has only a placeholder, although its tool has parameters.
	awaitsArguments bool
	// fault, once it is set, says why the call must not be run.
	fault string

	// hosted is set for an item that respool finishes itself.
	hosted *hosted
}

func (it *item) shownText() string {
	if it.input != nil {
		return it.input.text.String()
	}
	return it.text.String()
}

// A textShape is how one kind of text appears in the stream.
type textShape struct {
	item                             events.ItemType
	part                             events.PartType
	partAdded, delta, done, partDone events.EventType
}

var (
	answerShape = textShape{
		item: events.Message, part: events.OutputText,
		partAdded: events.PartAdded, delta: events.TextDelta, done: events.TextDone, partDone: events.PartDone,
	}
	refusalShape = textShape{
		item: events.Message, part: events.Refusal,
		partAdded: events.PartAdded, delta: events.RefusalDelta, done: events.RefusalDone, partDone: events.PartDone,
	}
	thoughtShape = textShape{
		item: events.Reasoning, part: events.ReasoningText,
		partAdded: events.PartAdded, delta: events.ReasoningDelta, done: events.ReasoningDone, partDone: events.PartDone,
	}
	summaryShape = textShape{
		item: events.Reasoning, part: events.SummaryText,
		partAdded: events.SummaryPartAdded, delta: events.SummaryDelta, done: events.SummaryDone, partDone: events.SummaryPartDone,
	}
	callShape   = textShape{item: events.FunctionCall, delta: events.ArgumentsDelta, done: events.ArgumentsDone}
	customShape = textShape{item: events.CustomCall, delta: events.InputDelta, done: events.InputDone}
	// A tool search has no events between the item's added and done.
	searchShape = textShape{item: events.ToolSearchCall}
)

func (o *output) shape(it *item) *textShape {
	switch {
	case it.hosted != nil:
		return hostedShapes[it.hosted.view.Type]
	case it.kind == events.KindText:
		return &answerShape
	case it.kind == events.KindRefusal:
		return &refusalShape
	case it.input != nil:
		return &customShape
	case it.route.Search:
		return &searchShape
	case it.kind == events.KindCall:
		return &callShape
	case o.summaries:
		return &summaryShape
	}
	return &thoughtShape
}

func (o *output) emit(p events.Payload) {
	p.Sequence = o.next
	o.next++
	event, pieces := o.layout.EventOrPieces(&p)
	o.events = append(o.events, event)
	if pieces != nil {
		o.long = append(o.long, pieces)
	}
}

// within returns the payload with the fields that place it in an item's one part, or in its arguments.
func (o *output) within(it *item, p events.Payload) events.Payload {
	p.ItemID, p.OutputIndex = it.id, &it.index
	switch o.shape(it) {
	case &callShape, &customShape, &mcpCallShape:
	case &summaryShape:
		p.SummaryIndex = new(0)
	default:
		p.ContentIndex = new(0)
	}
	if p.Logprobs == nil && (p.Type == events.TextDelta || p.Type == events.TextDone) {
		p.Logprobs = []events.Logprob{}
	}
	return p
}

func (o *output) emitIn(it *item, p events.Payload) { o.emit(o.within(it, p)) }

func (o *output) take() (Changes, []eventjson.Pieces) {
	changes := Changes{Events: o.events}
	slices.SortFunc(o.changed, func(a, b *item) int { return a.index - b.index })
	for _, it := range slices.Compact(o.changed) {
		changes.Items = append(changes.Items, IndexedItem{Index: it.index, Item: o.view(it)})
	}
	long := o.long
	o.events, o.long, o.changed = nil, nil, nil
	return changes, long
}

// view returns the item as its latest added or done event shows it.
func (o *output) view(it *item) events.Item {
	if it.hosted != nil {
		view := it.hosted.view
		view.ID = it.id
		return view
	}
	shape := o.shape(it)
	view := events.Item{
		Type: shape.item, ID: it.id, Status: it.status, Phase: it.phase,
		CallID: it.callID, Namespace: it.route.Namespace, Name: it.route.Name,
	}
	text, parts := "", []events.Part{}
	if it.status != events.InProgress {
		text = it.shownText()
		parts = append(parts, events.Part{Type: shape.part, Text: text, Logprobs: it.logprobs})
		if it.kind == events.KindReasoning && o.cipher != nil {
			view.Encrypted = o.cipher.Encrypt(text)
		}
	}
	switch shape {
	case &callShape, &searchShape:
		view.Arguments = text
	case &customShape:
		view.Input = text
	case &summaryShape:
		view.Summary = parts
	case &thoughtShape:
		view.Summary, view.Content = []events.Part{}, parts
	default:
		view.Role, view.Content = events.Assistant, parts
	}
	return view
}

// begin opens an item. It first completes the open ones, except calls whose arguments are unfinished.
func (o *output) begin(it *item) {
	for _, earlier := range slices.Clone(o.open) {
		if earlier.kind != events.KindCall || earlier.text.Len() > 0 && !earlier.isTruncated() && !earlier.awaitsArguments {
			o.complete(earlier)
		}
	}
	it.status = events.InProgress
	o.open = append(o.open, it)
	if o.full {
		it.hidden, it.withheld, o.overflowed = true, false, true
	}
	if o.drafting {
		it.hidden, it.withheld = true, false
		o.drafts = append(o.drafts, it)
	}
	if it.hidden {
		return
	}
	o.begun++
	if !it.withheld {
		o.show(it)
	}
}

// complete completes an item while the response runs. A call that must not be run stays open, and so fails the response.
func (o *output) complete(it *item) {
	if it.kind != events.KindCall || o.checks.callFault(it) == "" {
		o.close(it, events.Completed)
	}
}

// show gives an open item its place in the output, and emits its first events.
func (o *output) show(it *item) {
	shape := o.shape(it)
	it.index = len(o.items)
	it.id = events.OutputItemID(o.responseID, shape.item, it.index)
	o.items = append(o.items, it)
	o.changed = append(o.changed, it)
	if it.hosted != nil {
		it.hosted.view.Status = events.InProgress
		if shape.delta == "" { // no event will carry the arguments
			it.hosted.view.Arguments = it.text.String()
		}
	}
	o.emit(events.Payload{Type: events.ItemAdded, OutputIndex: &it.index, Item: new(o.view(it))})
	if it.hosted != nil {
		o.announce(it)
	}
	if shape.partAdded != "" {
		o.emitIn(it, events.Payload{Type: shape.partAdded, Part: &events.Part{Type: shape.part}})
	}
}

func (o *output) add(it *item, text string, logprobs []events.Logprob) {
	it.text.WriteString(text)
	it.logprobs = append(it.logprobs, logprobs...)
	if it.input != nil {
		text = it.input.advance(it.text.String())
	}
	o.emitDelta(it, text, logprobs)
}

func (o *output) emitDelta(it *item, text string, logprobs []events.Logprob) {
	switch {
	case it.hidden || it.postponed || text == "" || o.shape(it).delta == "":
	case logprobs != nil:
		o.emitIn(it, events.Payload{Type: o.shape(it).delta, Delta: text, Logprobs: logprobs})
	default:
		if it.template == nil {
			like := o.within(it, events.Payload{Type: o.shape(it).delta})
			it.template = o.layout.DeltaTemplate(&like)
		}
		o.events = append(o.events, it.template.Event(o.next, text))
		o.next++
	}
}

func (o *output) close(it *item, status events.Status) {
	if it.input != nil {
		o.emitDelta(it, it.input.finish(it.text.String()), nil)
	} else if it.kind == events.KindCall && status == events.Completed && it.text.Len() == 0 {
		o.add(it, noArguments, nil)
	}
	if it.withheld && status == events.Completed {
		o.show(it)
	} else if it.withheld {
		it.hidden = true
	}
	if it.postponed {
		it.postponed = false
		o.emitDelta(it, it.shownText(), nil)
	}
	it.status = status
	o.open = slices.DeleteFunc(o.open, func(other *item) bool { return other == it })
	if it.hidden {
		return
	}
	if it.hosted != nil {
		o.closeHosted(it)
		return
	}
	shape, text := o.shape(it), it.shownText()
	done := events.Payload{Type: shape.done, Logprobs: it.logprobs}
	switch shape {
	case &callShape:
		done.Name, done.Arguments = &it.route.Name, &text
	case &customShape:
		done.Input = &text
	case &refusalShape:
		done.Refusal = &text
	default:
		done.Text = &text
	}
	if shape.done != "" {
		o.emitIn(it, done)
	}
	if shape.partDone != "" {
		o.emitIn(it, events.Payload{Type: shape.partDone, Part: &events.Part{Type: shape.part, Text: text, Logprobs: it.logprobs}})
	}
	o.changed = append(o.changed, it)
	o.emit(events.Payload{Type: events.ItemDone, OutputIndex: &it.index, Item: new(o.view(it))})
}

func (o *output) closeOpen(status events.Status) {
	for _, it := range slices.Clone(o.open) {
		o.close(it, status)
	}
}

// terminalEvents ends a cancelled response with response.incomplete, because OpenAI has no event for a cancel.
var terminalEvents = map[events.Status]events.EventType{
	events.Completed:  events.ResponseCompleted,
	events.Incomplete: events.ResponseIncomplete,
	events.Cancelled:  events.ResponseIncomplete,
	events.Failed:     events.ResponseFailed,
}

// end closes what is open as the response's status demands, fills in its
// output, and emits the terminal event.
func (o *output) end(response *events.Response) {
	status := events.Incomplete
	if response.Status == events.Completed {
		status = events.Completed
		if o.begun == 0 && !o.staysEmpty {
			o.begin(&item{kind: events.KindText})
		}
	}
	o.closeOpen(status)
	o.abandonHosted()
	for _, it := range o.items {
		response.Output = append(response.Output, o.view(it))
	}
	o.emit(events.Payload{Type: terminalEvents[response.Status], Response: response})
}
