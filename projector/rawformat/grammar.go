package rawformat

import (
	"slices"
	"strings"
)

// grammar is one format's markers, and the readers that it uses.
type grammar struct {
	name string
	// stops are the end-of-turn tokens.
	stops []string
	prose func(*Parser) proseReader

	// thoughtOpen lists the openers of a thought, longest first.
	thoughtOpen  []string
	thoughtClose string
	// control says that the markers are control tokens, which a model has no
	// way to merely mention. Such an opener acts wherever it stands.
	control bool

	// callOpen lists the markers that may begin a call.
	callOpen []string
	// bareOpen may begin a call too, but only where no text has begun.
	bareOpen string
	// readCall returns the state that follows the opener.
	readCall func(p *Parser, opener string) state

	// tokens are the markers, other than the stops, that may be special tokens.
	tokens []string
}

const (
	thinkOpen  = "<think>"
	thinkClose = "</think>"
	toolOpen   = "<tool_call>"
	toolClose  = "</tool_call>"
	pythonTag  = "<|python_tag|>"
)

func grammars() []grammar {
	chatML := []string{"<|im_end|>", "<|endoftext|>"}
	think := []string{thinkOpen}
	return []grammar{{
		name: "hermes", stops: chatML, prose: newTagged,
		callOpen: []string{toolOpen}, readCall: readHermesCalls,
		tokens: []string{toolOpen, toolClose},
	}, {
		name: "qwen3", stops: chatML, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		callOpen: []string{toolOpen}, readCall: readHermesCalls,
		tokens: []string{thinkOpen, thinkClose, toolOpen, toolClose},
	}, {
		name: "qwen3-coder", stops: chatML, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		callOpen: []string{toolOpen, functionOpen}, readCall: readCoderCall,
		tokens: []string{thinkOpen, thinkClose, toolOpen, toolClose},
	}, {
		name: "deepseek-r1", stops: []string{"<｜end▁of▁sentence｜>"}, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		tokens: []string{thinkOpen, thinkClose},
	}, {
		name: "gemma4", stops: []string{"<turn|>", "<|tool_response>", "<eos>"}, prose: newTagged,
		thoughtOpen: []string{gemmaChannelOpen + "thought", gemmaChannelOpen}, thoughtClose: gemmaChannelClose, control: true,
		callOpen: []string{gemmaCallOpen}, readCall: readGemmaCall,
		tokens: []string{gemmaChannelOpen, gemmaChannelClose, gemmaCallOpen, gemmaCallClose, gemmaQuote},
	}, {
		name: "harmony", stops: []string{"<|return|>", "<|endoftext|>"}, prose: newHarmony,
		thoughtOpen: []string{harmonyChannel + "analysis" + harmonyMessage}, thoughtClose: harmonyEnd,
		tokens: []string{harmonyStart, harmonyChannel, harmonyConstrain, harmonyMessage, harmonyEnd, harmonyCall},
	}, {
		name: "llama3", stops: []string{"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"}, prose: newTagged,
		callOpen: []string{pythonTag}, bareOpen: "{", readCall: readLlamaCalls,
		tokens: []string{pythonTag},
	}, {
		name: "mistral", stops: []string{"</s>"}, prose: newTagged,
		thoughtOpen: []string{mistralThinkOpen}, thoughtClose: mistralThinkClose, control: true,
		callOpen: []string{mistralCalls}, readCall: readMistralCalls,
		tokens: []string{mistralThinkOpen, mistralThinkClose, mistralCalls, mistralCallID, mistralArgs},
	}}
}

func findGrammar(name string) *grammar {
	for _, g := range grammars() {
		if g.name == name {
			return &g
		}
	}
	return nil
}

// Names lists the formats.
func Names() []string {
	var names []string
	for _, g := range grammars() {
		names = append(names, g.name)
	}
	return names
}

// Markers lists the format's markers that may be special tokens, which an
// engine must be asked to keep in its output. It is nil for an unknown format.
func Markers(format string) []string {
	g := findGrammar(format)
	if g == nil {
		return nil
	}
	return slices.Concat(g.tokens, g.stops)
}

// StartAfter reads the fully rendered prompt of a fresh turn. It returns
// StartThought if that ends inside an opened thought, and otherwise StartTurn.
func StartAfter(format, prompt string) Start {
	g := findGrammar(format)
	if g == nil {
		return StartTurn
	}
	for _, opener := range g.thoughtOpen {
		// Any tag after the opener closes the thought or starts a turn, so an
		// opener that a user merely typed does not count.
		if i := strings.LastIndex(prompt, opener); i >= 0 && !strings.ContainsAny(prompt[i+len(opener):], "<[") {
			return StartThought
		}
	}
	return StartTurn
}

// DefaultStart is the best guess at StartAfter when the prompt cannot be seen.
func DefaultStart(format string, thinking, afterToolResult bool) Start {
	if thinking && (format == "deepseek-r1" || (format == "gemma4" && afterToolResult)) {
		return StartThought
	}
	return StartTurn
}
