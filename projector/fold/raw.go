package fold

import (
	"fmt"
	"slices"
	"strings"

	"respool/events"
	"respool/projector/rawformat"
)

// rawText is the state of a response whose text is in a raw format.
type rawText struct {
	format string
	tools  []rawformat.Tool
	parser *rawformat.Parser
	// fresh is set while the parser is at the start of a turn and has had no text.
	fresh bool
	// fed is all the text so far, markers included, for a retry to go on from.
	fed strings.Builder
	// mixed is set if the engine parsed some of the text itself, so that fed
	// is not all that the model wrote.
	mixed bool
	// call is the one that the parser is in, or was in last.
	call *call
}

func (f *Fold) startRaw(raw *events.Raw) {
	if f.raw != nil {
		return // a further attempt feeds the same parser
	}
	if formats := f.rules.RawFormats; !slices.Contains(formats, raw.Format) {
		f.abandon(fmt.Sprintf("unknown raw format %q: use one of %s", raw.Format, strings.Join(formats, ", ")))
		return
	}
	options := rawformat.Options{Continued: raw.Continued, Repair: f.rules.RepairsRawText}
	switch {
	case raw.Unsure && f.rules.WaitsForLoneCloser:
		options.Start = rawformat.StartUnknown
	case raw.InThought:
		options.Start = rawformat.StartThought
	case raw.Continued:
		options.Start = rawformat.StartAnswer
	}
	for _, tool := range f.recognisedTools() {
		options.Tools = append(options.Tools, rawformat.Tool{Name: tool.Name, Parameters: tool.Parameters})
	}
	parser, err := rawformat.New(raw.Format, options)
	if err != nil {
		f.abandon(err.Error())
		return
	}
	f.raw = &rawText{format: raw.Format, tools: options.Tools, parser: parser}
}

// recognisedTools returns the tools whose calls the parser looks for. A version that drops a call
// which tool_choice forbids includes those tools, or their calls would be delivered as answer text.
func (f *Fold) recognisedTools() []events.Tool {
	callable := f.request.CallableTools()
	if f.rules.EnforcesToolChoice && len(callable) > 0 {
		return f.request.Tools
	}
	return callable
}

func (f *Fold) feedRaw(text string) {
	f.raw.fresh = f.raw.fresh && text == ""
	f.raw.fed.WriteString(text)
	f.applyPieces(f.raw.parser.Feed(text))
}

// restartParser prepares for a delta that the engine parsed itself. It flushes the text that
// the parser has buffered, so that this comes out first. The new parser starts outside any thought:
// if the prompt opened one, the engine has dealt with it.
func (f *Fold) restartParser() {
	raw := f.raw
	if raw == nil || raw.fresh {
		return
	}
	f.applyPieces(raw.parser.Flush())
	options := rawformat.Options{Tools: raw.tools, Repair: f.rules.RepairsRawText}
	raw.parser, _ = rawformat.New(raw.format, options) // startRaw checked the format
	raw.fresh, raw.mixed = true, true
}

// flushRaw ends the raw text, if there is any. It runs once the verdict says whether the model finished.
func (f *Fold) flushRaw() {
	if f.raw == nil {
		return
	}
	f.applyPieces(f.raw.parser.FlushAt(f.rawEnding()))
}

func (f *Fold) rawEnding() rawformat.Ending {
	switch {
	case !f.rules.RepairsRawText:
		return rawformat.EndingUnknown
	case f.verdict.Status != events.Completed:
		return rawformat.EndingCut
	case f.run.stop != "":
		// The engine's stop sequence may have ended an answer, or cut a thought.
		return rawformat.EndingUnknown
	}
	return rawformat.EndingFinished
}

func (f *Fold) applyPieces(pieces []rawformat.Piece) {
	for _, piece := range pieces {
		if f.Stopped() {
			return
		}
		switch piece.Kind {
		case rawformat.Text:
			f.write(events.KindText, piece.Text)
		case rawformat.Reasoning:
			f.write(events.KindReasoning, piece.Text)
		case rawformat.Commentary:
			f.text.phase = events.Commentary
		case rawformat.TextEnd:
			f.text.finish(events.KindText)
		case rawformat.ReasoningEnd:
			f.text.finish(events.KindReasoning)
		default:
			f.text.flush()
			f.text.logprobs = nil
			f.applyCallPiece(piece)
		}
	}
}

func (f *Fold) applyCallPiece(piece rawformat.Piece) {
	c := f.raw.call
	switch piece.Kind {
	case rawformat.CallStart:
		// No engine's index is negative, so no fragment of its own lands here.
		c = f.calls.start(&call{engineIndex: new(-1)})
		c.name = piece.Text
		if f.raw.format == "mistral" {
			c.engineID = f.calls.digest()[:9] // its chat templates take no other length
		}
		f.calls.openNamed()
		f.raw.call = c
	case rawformat.CallArguments:
		f.calls.add(c, piece.Text)
	case rawformat.CallCut:
		c.cut = true
	case rawformat.CallEnd:
		if c.status == events.InProgress && !c.isTruncated() {
			f.out.complete(&c.item)
		}
	}
}
