package grammar

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Messages checks a Messages stream.
type Messages struct {
	faultList

	started, stopped bool
	reason           string
	blocks           []*streamedBlock
	byIndex          map[int]*streamedBlock
}

type message struct {
	ID         string  `json:"id"`
	Content    []block `json:"content"`
	StopReason string  `json:"stop_reason"`
}

type block struct {
	Type  string `json:"type"`
	ID    string `json:"id"`
	Input text   `json:"input"`
}

type messagesEvent struct {
	Type    string    `json:"type"`
	Message message   `json:"message"`
	Index   int       `json:"index"`
	Block   block     `json:"content_block"`
	Usage   *struct{} `json:"usage"`
	Delta   struct {
		PartialJSON string `json:"partial_json"`
		StopReason  string `json:"stop_reason"`
	} `json:"delta"`
}

type streamedBlock struct {
	block
	input   strings.Builder
	stopped bool
}

const toolUse = "tool_use"

// finishedReasons are the stop reasons after which a client runs the calls.
var finishedReasons = map[string]bool{"end_turn": true, "stop_sequence": true, toolUse: true}

// Message checks a message that was not streamed.
func Message(at int, value []byte) []Fault {
	var (
		l faultList
		m message
	)
	if l.decode(at, value, &m) {
		l.id = m.ID
		l.checkMessage(&m)
	}
	return l.Faults()
}

func (l *faultList) checkMessage(m *message) {
	if m.StopReason == "" {
		l.note(Fault{Code: MissingEnding, Message: "The message has no stop_reason."})
	}
	if !finishedReasons[m.StopReason] {
		return
	}
	calls := 0
	for i, b := range m.Content {
		if b.Type == toolUse {
			calls++
			l.checkFinishedCall(i, b.ID, string(b.Input))
		}
	}
	l.checkClaim(m.StopReason, m.StopReason == toolUse, calls)
}

// Continues implements Checker.
func (c *Messages) Continues(value []byte) bool {
	var e messagesEvent
	_ = json.Unmarshal(value, &e) // Add reports what cannot be read
	return e.Type != "message_start" || !c.Ended() && e.Message.ID == c.id
}

// Ended implements Checker.
func (c *Messages) Ended() bool { return c.stopped || c.errored }

// Add implements Checker.
func (c *Messages) Add(at int, value []byte) {
	var e messagesEvent
	if !c.decode(at, value, &e) {
		return
	}
	first := e.Type == "message_start"
	if first && c.started {
		c.note(Fault{Code: StrayEvent, Stated: e.Type, Message: "The message starts twice."})
	} else if !first && !c.started {
		c.note(Fault{Code: Gap, Stated: e.Type, Derived: "message_start", Message: "The stream lacks its first event."})
	}
	c.started = true
	c.identify(e.Message.ID)
	switch {
	case e.Type == "message_stop" && c.stopped:
		c.note(Fault{Code: DoubledEnding, Stated: e.Type, Message: "The stream has a second message_stop."})
	case e.Type == "message_stop":
		c.stop()
	case e.Type == "message_delta":
		c.addMessageDelta(&e)
	case c.stopped || c.reason != "":
		c.note(Fault{Code: AfterEnding, Stated: e.Type, Message: "The stream goes on after its ending."})
	case strings.HasPrefix(e.Type, "content_block_"):
		c.addBlockEvent(&e)
	}
}

func (c *Messages) addMessageDelta(e *messagesEvent) {
	if e.Usage != nil {
		c.countUsage()
	}
	if e.Delta.StopReason != "" && c.reason != "" {
		c.note(Fault{Code: DoubledEnding, Stated: e.Delta.StopReason, Derived: c.reason, Message: "The stream has a second stop_reason."})
	} else if c.reason == "" {
		c.reason = e.Delta.StopReason
	}
}

func (c *Messages) addBlockEvent(e *messagesEvent) {
	b := c.byIndex[e.Index]
	switch {
	case e.Type == "content_block_start":
		if e.Index != len(c.blocks) {
			c.note(Fault{
				Code: Gap, Item: &e.Index, Stated: strconv.Itoa(e.Index), Derived: strconv.Itoa(len(c.blocks)),
				Message: "A block starts at an index that is not the next.",
			})
		}
		if c.byIndex == nil {
			c.byIndex = map[int]*streamedBlock{}
		}
		b = &streamedBlock{block: e.Block}
		c.blocks = append(c.blocks, b)
		c.byIndex[e.Index] = b
	case b == nil || b.stopped:
		c.note(Fault{Code: StrayEvent, Item: &e.Index, Stated: e.Type, Message: "An event is about a block that is not open."})
	default:
		b.input.WriteString(e.Delta.PartialJSON)
		b.stopped = e.Type == "content_block_stop"
	}
}

func (c *Messages) stop() {
	c.stopped = true
	whole := message{StopReason: c.reason}
	for i, b := range c.blocks {
		if !b.stopped {
			c.note(Fault{Code: OpenItem, Warning: c.errored, Item: &i, ItemID: b.ID, Message: "The message ends while a block is still open."})
		}
		if b.input.Len() > 0 {
			b.Input = text(b.input.String())
		}
		whole.Content = append(whole.Content, b.block)
	}
	if !c.errored {
		c.checkMessage(&whole)
	}
}

// End implements Checker.
func (c *Messages) End() []Fault {
	if !c.Ended() {
		c.note(Fault{Code: MissingEnding, Message: "The stream stops without message_stop."})
	}
	return c.Faults()
}
