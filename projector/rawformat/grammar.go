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
	// repairOpen lists further ones, which count only with Options.Repair.
	repairOpen []string
	// bareOpen may begin a call too, but only where no text has begun.
	bareOpen string
	// readCall returns the state that follows the opener.
	readCall func(p *Parser, opener string) state
	// sectionClose lists the markers that may follow a turn's last call.
	sectionClose []string
	// dropsCutOpening says that a block which is cut before its function's name is dropped, and is not text.
	dropsCutOpening bool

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
	thinkTags := []string{thinkOpen, thinkClose}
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
		name: "deepseek-r1", stops: []string{deepSeekStop}, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		repairOpen: deepSeekSection.openers(), readCall: deepSeekSection.read,
		sectionClose: deepSeekSection.sectionClose, dropsCutOpening: true,
		tokens: slices.Concat(thinkTags, deepSeekSection.tokens()),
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
		callOpen: []string{pythonTag}, repairOpen: []string{functionOpen}, bareOpen: "{", readCall: readLlamaCalls,
		tokens: []string{pythonTag},
	}, {
		name: "mistral", stops: []string{"</s>"}, prose: newTagged,
		thoughtOpen: []string{mistralThinkOpen}, thoughtClose: mistralThinkClose, control: true,
		callOpen: []string{mistralCalls}, readCall: readMistralCalls,
		tokens: []string{mistralThinkOpen, mistralThinkClose, mistralCalls, mistralCallID, mistralArgs},
	}, {
		name: "glm", stops: []string{"<|observation|>", "<|endoftext|>", "<|user|>"}, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		callOpen: []string{toolOpen}, readCall: readGLMCall, dropsCutOpening: true,
		tokens: []string{thinkOpen, thinkClose, toolOpen, toolClose, glmKeyOpen, glmKeyClose, glmValueOpen, glmValueClose},
	}, {
		name: "kimi-k2", stops: []string{"[EOS]", "<|im_end|>"}, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		callOpen: kimiSection.openers(), readCall: kimiSection.read,
		sectionClose: kimiSection.sectionClose, dropsCutOpening: true,
		tokens: slices.Concat(thinkTags, kimiSection.tokens()),
	}, {
		name: "deepseek-v3", stops: []string{deepSeekStop}, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		callOpen: slices.Concat(deepSeekSection.openers(), dsmlOpeners()), readCall: readDeepSeekCalls,
		sectionClose: slices.Concat(deepSeekSection.sectionClose, dsmlSectionClose), dropsCutOpening: true,
		tokens: slices.Concat(thinkTags, deepSeekSection.tokens(), []string{dsmlToken}),
	}, {
		name: "minimax", stops: []string{"<end_of_sentence>", minimaxStop}, prose: newTagged,
		thoughtOpen: think, thoughtClose: thinkClose,
		callOpen: []string{m2SectionOpen, m2InvokeOpen, m1Open}, readCall: readMiniMaxCalls,
		sectionClose: []string{m2SectionClose}, dropsCutOpening: true,
		tokens: []string{thinkOpen, thinkClose, m2SectionOpen, m2SectionClose, m1Open, m1Close},
	}, {
		name: "minimax-m3", stops: []string{minimaxStop}, prose: newTagged,
		thoughtOpen: []string{m3ThinkOpen}, thoughtClose: m3ThinkClose,
		callOpen: []string{m3Token + toolOpen, m3InvokeOpen, m3Token}, readCall: m3Invoke.read,
		sectionClose: []string{m3Token + toolClose}, dropsCutOpening: true,
		tokens: []string{m3ThinkOpen, m3ThinkClose, m3Token, toolOpen, toolClose},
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
	var opened bool
	switch format {
	case "deepseek-r1", "glm": // GLM 4.5 and 4.6 write the opener themselves, which reads the same
		opened = thinking
	case "gemma4":
		opened = thinking && afterToolResult
	case "deepseek-v3": // after a result, V3.1 opens no thought and its successors do
		opened = thinking && !afterToolResult
	case "minimax": // its templates have no switch
		opened = true
	}
	if opened {
		return StartThought
	}
	return StartTurn
}
