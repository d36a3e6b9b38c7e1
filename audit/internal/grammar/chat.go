package grammar

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"respool/events"
	"respool/projector/fold"
)

// Chat checks a Chat Completions stream. A whole completion is a stream of one chunk.
type Chat struct {
	faultList
	// Framed says that the chunks came as server-sent events, which end in [DONE].
	Framed bool

	choices []*choice
	// runningTotal is set once usage has come while a choice was unfinished.
	runningTotal bool
}

type chunk struct {
	ID      string    `json:"id"`
	Usage   *struct{} `json:"usage"`
	Choices []struct {
		Index        int          `json:"index"`
		Delta        *chatMessage `json:"delta"`
		Message      *chatMessage `json:"message"`
		Text         string       `json:"text"`
		FinishReason string       `json:"finish_reason"`
	} `json:"choices"`
}

type chatMessage struct {
	Content          string     `json:"content"`
	ReasoningContent string     `json:"reasoning_content"`
	Calls            []fragment `json:"tool_calls"`
	FunctionCall     *function  `json:"function_call"`
}

type fragment struct {
	Index    *int     `json:"index"`
	ID       string   `json:"id"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name"`
	Arguments text   `json:"arguments"`
}

type choice struct {
	index  int
	finish string
	calls  []*call
}

type call struct {
	index     int
	id        string
	arguments strings.Builder
}

// Continues implements Checker.
func (c *Chat) Continues(value []byte) bool {
	var next chunk
	_ = json.Unmarshal(value, &next) // Add reports what cannot be read
	opens := len(next.Choices) > 0 && next.Choices[0].FinishReason == ""
	if c.done || c.errored {
		return next.ID == c.id && (c.id != "" || !opens)
	}
	return next.ID == c.id || !opens || !c.Ended()
}

// Ended implements Checker.
func (c *Chat) Ended() bool {
	return c.errored || len(c.choices) > 0 && !slices.ContainsFunc(c.choices, func(ch *choice) bool { return ch.finish == "" })
}

// Add implements Checker.
func (c *Chat) Add(at int, value []byte) {
	var next chunk
	if !c.decode(at, value, &next) {
		return
	}
	c.identify(next.ID)
	if c.done {
		c.note(Fault{Code: AfterEnding, Message: "The stream goes on after its ending."})
	}
	for _, part := range next.Choices {
		ch := c.choice(part.Index)
		message := cmp.Or(part.Delta, part.Message, &chatMessage{})
		if message.FunctionCall != nil && *message.FunctionCall != (function{}) {
			message.Calls = append(message.Calls, fragment{Index: new(0), Function: *message.FunctionCall})
		}
		if ch.finish != "" && (part.Text+message.Content+message.ReasoningContent != "" || len(message.Calls) > 0) {
			c.note(Fault{Code: AfterEnding, Message: "The stream goes on after its ending."})
		}
		for i, piece := range message.Calls {
			if part.Delta == nil {
				piece.Index = &i
			}
			c.addToCall(ch, piece)
		}
		if part.FinishReason != "" {
			c.finish(ch, part.FinishReason)
		}
	}
	if next.Usage != nil {
		c.addUsage()
	}
}

func (c *Chat) addUsage() {
	if !c.Ended() {
		c.runningTotal = true
	}
	if !c.runningTotal {
		c.countUsage()
		return
	}
	c.usages++
	if c.usages > 1 {
		c.note(Fault{Code: DoubledUsage, Warning: true, Message: "Usage comes as a running total, so a client must keep only the last."})
	}
}

func (c *Chat) choice(index int) *choice {
	at := slices.IndexFunc(c.choices, func(ch *choice) bool { return ch.index == index })
	if at < 0 {
		at = len(c.choices)
		c.choices = append(c.choices, &choice{index: index})
	}
	return c.choices[at]
}

func (c *Chat) addToCall(ch *choice, piece fragment) {
	var to *call
	for _, known := range ch.calls {
		if piece.Index == nil || known.index == *piece.Index {
			to = known
		}
	}
	renamed := to != nil && piece.ID != "" && to.id != "" && piece.ID != to.id
	// Some servers give every call the same index, or none.
	another := to != nil && piece.Function.Name != "" && (renamed || piece.ID == "") && json.Valid([]byte(to.arguments.String()))
	switch {
	case to == nil || another || renamed && piece.Index == nil && piece.Function.Name != "":
		to = &call{index: *cmp.Or(piece.Index, new(len(ch.calls)))}
		ch.calls = append(ch.calls, to)
	case renamed:
		c.note(Fault{Code: ChangedID, Item: &to.index, ItemID: to.id, Stated: piece.ID, Derived: to.id, Message: "A call's id changes."})
	}
	to.id = cmp.Or(to.id, piece.ID)
	to.arguments.WriteString(string(piece.Function.Arguments))
}

func (c *Chat) finish(ch *choice, reason string) {
	if ch.finish != "" {
		c.note(Fault{
			Code: DoubledEnding, Stated: reason, Derived: ch.finish,
			Message: fmt.Sprintf("Choice %d has a second finish reason.", ch.index),
		})
		return
	}
	ch.finish = reason
	for i, made := range ch.calls {
		if made.index > i && !slices.ContainsFunc(ch.calls, func(other *call) bool { return other.index == made.index-1 }) {
			c.note(Fault{Code: Gap, Item: &made.index, ItemID: made.id, Message: fmt.Sprintf("Tool call %d has no call before it.", made.index)})
		}
	}
	if fold.Decide(fold.Evidence{Finishes: []string{reason}}).Status != events.Completed {
		return
	}
	for i, made := range ch.calls {
		c.checkFinishedCall(i, made.id, made.arguments.String())
	}
	c.checkClaim(reason, reason == "tool_calls" || reason == "function_call", len(ch.calls))
}

// checkClaim compares a finish reason with the calls that were made.
func (l *faultList) checkClaim(reason string, claimsCall bool, calls int) {
	if claimsCall && calls == 0 {
		l.note(Fault{Code: NoCall, Stated: reason, Message: fmt.Sprintf("The reply ends with %q, but holds no call.", reason)})
	} else if !claimsCall && calls > 0 {
		l.note(Fault{
			Code: StopBesideCall, Warning: true, Stated: reason,
			Message: fmt.Sprintf("The reply holds a call, but ends with %q. That is right only if tool_choice named the function.", reason),
		})
	}
}

// End implements Checker.
func (c *Chat) End() []Fault {
	switch {
	case c.errored:
	case len(c.choices) == 0:
		c.note(Fault{Code: MissingEnding, Message: "The reply has no choice, and so no finish reason."})
	case c.Ended() && c.Framed && !c.done:
		c.note(Fault{Code: MissingDone, Warning: true, Message: "The stream has a finish reason, but no [DONE]."})
	default:
		for _, ch := range c.choices {
			if ch.finish == "" {
				c.note(Fault{Code: MissingEnding, Message: fmt.Sprintf("Choice %d stops without a finish reason.", ch.index)})
			}
		}
	}
	return c.Faults()
}
