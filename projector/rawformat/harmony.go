package rawformat

import (
	"slices"
	"strings"
)

const (
	harmonyStart     = "<|start|>"
	harmonyChannel   = "<|channel|>"
	harmonyConstrain = "<|constrain|>"
	harmonyMessage   = "<|message|>"
	harmonyEnd       = "<|end|>"
	harmonyCall      = "<|call|>"
	harmonyTo        = "to="
)

// maxOddWords is how many unknown words a header may contain, as a garbled channel
// and a content type would be. More than that is prose that lost its marker.
const maxOddWords = 2

// harmony reads messages, each a header and a body. Harmony pads nothing, so a
// body's whitespace is kept as written.
type harmony struct {
	*Parser
	// The markers that mean something in each state.
	atLead, inHeader, wordEnds, bodyEnds, inBody []string
	header                                       harmonyHeader
}

type harmonyHeader struct {
	// marker is the latest one, and is empty until the header has had any.
	marker     string
	word       []byte
	oddWords   int
	analysis   bool
	commentary bool
	recipient  string
}

func newHarmony(p *Parser) proseReader {
	h := &harmony{Parser: p, bodyEnds: []string{harmonyEnd, harmonyCall, harmonyStart, harmonyChannel}}
	h.inBody = slices.Concat(h.bodyEnds, p.grammar.stops)
	h.inHeader = slices.Concat(h.bodyEnds, []string{harmonyConstrain, harmonyMessage})
	h.atLead = slices.Concat(h.inHeader, []string{harmonyTo})
	h.wordEnds = slices.Concat(h.inHeader, p.grammar.stops, strings.Split(whitespace, ""))
	return h
}

func (h *harmony) lead() state {
	marker, ok := h.gap(h.atLead...)
	switch {
	case !ok:
		return nil
	case marker == "":
		return h.answer
	case marker == harmonyEnd, marker == harmonyCall:
		h.in.drop(len(marker))
		return h.lead
	}
	h.header = harmonyHeader{}
	h.openBlock("")
	return h.headerGap
}

func (h *harmony) headerGap() state {
	marker, ok := h.gap(h.inHeader...)
	switch {
	case !ok && !h.in.ended:
		return nil
	case !ok, h.in.endsInside(h.inHeader...):
		h.in.take(len(h.in.rest()))
		return h.endBareHeader()
	case marker == "":
		return h.headerWord
	case marker == harmonyEnd, marker == harmonyCall:
		return h.endBareHeader()
	}
	h.in.take(len(marker))
	if marker == harmonyMessage {
		return h.beginBody()
	}
	h.header.marker = marker
	return h.headerGap
}

func (h *harmony) headerWord() state {
	run, end := h.in.until(h.wordEnds...)
	h.header.word = append(h.header.word, run...)
	if end == "" && !h.in.exhausted() {
		return nil
	}
	word := string(h.header.word)
	h.header.word = h.header.word[:0]
	cut := end == ""
	if i := strings.LastIndexByte(word, '<'); cut && i >= 0 && beginsAny(word[i:], h.wordEnds...) {
		word, cut = word[:i], false
	}
	h.header.add(word, cut)
	if h.header.oddWords > maxOddWords {
		return h.headerAsText(Text)
	}
	return h.headerGap
}

// add notes one word of the header. Cut says that the text ended inside it.
func (h *harmonyHeader) add(word string, cut bool) {
	if recipient, ok := strings.CutPrefix(word, harmonyTo); ok {
		if !cut && recipient != "assistant" && recipient != "user" && recipient != "all" {
			h.recipient = recipient
		}
		return
	}
	if h.marker == harmonyChannel && strings.HasPrefix(word, "analysis") {
		h.analysis = true
	}
	if h.marker == harmonyChannel && word == "commentary" {
		h.commentary = true
	}
	known := []string{"assistant", "analysis", "commentary", "final", "json", "code", harmonyTo}
	if !slices.Contains(known, word) && (!cut || !beginsAny(word, known...)) {
		h.oddWords++
	}
}

func beginsAny(prefix string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, prefix) })
}

// function returns the name of the function that the header calls, if any. A
// built-in such as browser.search keeps its whole name.
func (h *harmony) function() string {
	if len(h.tools) == 0 {
		return ""
	}
	return strings.TrimPrefix(h.header.recipient, "functions.")
}

// endBareHeader ends a header that no body follows. One that contains only
// framing outputs nothing, like any other header.
func (h *harmony) endBareHeader() state {
	switch {
	case h.header.oddWords > 0:
		return h.headerAsText(Text)
	case h.function() != "":
		return h.beginBody()
	case h.header.marker == "", h.header.recipient != "":
		return h.headerAsText(Text)
	}
	h.in.stopBuffering()
	return h.lead
}

func (h *harmony) beginBody() state {
	if name := h.function(); name != "" {
		h.startCall(name)
		return h.readArguments(surroundings{breaks: h.bodyEnds}, h.afterArguments)
	}
	kind := Text
	if h.header.analysis {
		kind = Reasoning
	}
	if h.header.recipient == "" {
		h.in.stopBuffering()
		if kind == Text && h.header.commentary {
			h.out.mark(Commentary, "")
		}
	}
	return h.headerAsText(kind)
}

// headerAsText outputs what is buffered of the header as the start of a body.
func (h *harmony) headerAsText(kind Kind) state {
	h.out.write(kind, h.in.stopBuffering())
	if kind == Reasoning {
		return h.thought
	}
	return h.answer
}

// afterArguments keeps whatever else the body contains as part of the arguments.
func (h *harmony) afterArguments() state {
	if !h.in.buffering {
		h.in.startBuffering()
	}
	marker, ok := h.gap(h.bodyEnds...)
	if !ok {
		return nil
	}
	space := h.in.stopBuffering()
	switch marker {
	case "":
		h.writeArguments(space)
		return h.copyFreeText(surroundings{breaks: h.bodyEnds}, h.afterArguments)
	case harmonyCall, harmonyEnd:
		return h.closeCall(marker)
	}
	return h.leaveCall()
}

// undecided has nothing to wait for, since every message has a header.
func (h *harmony) undecided() state { return h.lead }

func (h *harmony) promptThought() state { return h.thought }
func (h *harmony) thought() state       { return h.body(Reasoning, ReasoningEnd) }
func (h *harmony) answer() state        { return h.body(Text, TextEnd) }

func (h *harmony) body(kind, end Kind) state {
	run, marker := h.in.until(h.inBody...)
	h.out.write(kind, run)
	switch marker {
	case "":
		return nil
	case harmonyEnd:
		h.out.mark(end, "")
	}
	return h.lead
}
