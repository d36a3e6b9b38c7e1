package chat

import (
	"cmp"
	"strings"

	"respool/events"
)

// A sum adds up one choice's chunks into its unstreamed reply, as a client's SDK would.
type sum struct {
	content, reasoning, refusal strings.Builder

	calls     []toolCall
	arguments [][]byte
	logprobs  *logprobs
	finish    *string
}

func (s *sum) add(c *chunkChoice) {
	if c.Delta.Content != nil {
		s.content.WriteString(*c.Delta.Content)
	}
	s.reasoning.WriteString(c.Delta.Reasoning)
	s.refusal.WriteString(c.Delta.Refusal)
	for _, call := range c.Delta.Calls {
		place := *call.Index
		if place == len(s.calls) {
			call.Index = nil
			s.calls = append(s.calls, call)
			s.arguments = append(s.arguments, nil)
		}
		s.arguments[place] = append(s.arguments[place], call.Function.Arguments...)
	}
	if c.Logprobs != nil {
		s.logprobs = cmp.Or(s.logprobs, &logprobs{Content: []events.Logprob{}})
		s.logprobs.Content = append(s.logprobs.Content, c.Logprobs.Content...)
	}
	s.finish = c.FinishReason
}

func (s *sum) choice(index int) choice {
	message := reply{Role: "assistant", Reasoning: s.reasoning.String(), Calls: s.calls}
	for i := range s.calls {
		s.calls[i].Function.Arguments = string(s.arguments[i])
	}
	if s.refusal.Len() > 0 {
		message.Refusal = new(s.refusal.String())
	}
	if s.content.Len() > 0 || len(s.calls) == 0 && message.Refusal == nil {
		message.Content = new(s.content.String())
	}
	return choice{Index: index, Message: message, Logprobs: s.logprobs, FinishReason: s.finish}
}
