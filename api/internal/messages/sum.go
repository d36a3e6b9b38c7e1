package messages

import (
	"bytes"
	"encoding/json"
)

// A sum adds up the stream's events into the unstreamed reply, as a client's SDK would.
type sum struct {
	reply reply
	// text is the open block's deltas so far.
	text []byte
}

func (s *sum) add(event *streamEvent) {
	switch event.Type {
	case "message_start":
		s.reply = *event.Message
	case "content_block_start":
		s.reply.Content = append(s.reply.Content, *event.Block)
		s.text = nil
	case "content_block_delta":
		s.text = append(s.text, event.Delta.Text+event.Delta.Thinking+event.Delta.PartialJSON...)
	case "content_block_stop":
		s.fill(&s.reply.Content[*event.Index])
	case "message_delta":
		tier := s.reply.Usage.Tier
		s.reply.ending, s.reply.Usage = *event.Delta.ending, *event.Usage
		s.reply.Usage.Tier = tier
	}
}

// fill leaves a call's input empty if its arguments are cut or malformed, since
// the dialect can carry only an object.
func (s *sum) fill(b *block) {
	switch {
	case b.Text != nil:
		b.Text = new(string(s.text))
	case b.Thinking != nil:
		b.Thinking = new(string(s.text))
	case isObject(s.text):
		b.Input = s.text
	}
}

func isObject(arguments []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(arguments), []byte("{")) && json.Valid(arguments)
}
