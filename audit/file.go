package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"respool/audit/internal/capture"
	"respool/audit/internal/grammar"
	"respool/audit/internal/jsondiff"
)

// A FileSummary says what a file contained.
type FileSummary struct {
	// Replies counts them by form, such as "chat stream".
	Replies map[string]int `json:"replies"`
	Tally
}

// The forms of a reply.
const (
	formResponses  = "responses stream"
	formChat       = "chat stream"
	formMessages   = "messages stream"
	formResponse   = "response"
	formCompletion = "chat completion"
	formMessage    = "message"
	formError      = "error reply"
	// formEmpty is a stream resumed after its last event, or a list with nothing in it.
	formEmpty = "empty reply"
)

// CheckFile checks saved replies of any server, and passes each finding to
// found. It keeps one reply in memory at a time. An error means that the input
// could not be read, or contains no reply.
func CheckFile(r io.Reader, found func(Finding)) (FileSummary, error) {
	f := &file{found: found, summary: FileSummary{Replies: map[string]int{}}}
	if err := capture.Read(r, f.addPiece); err != nil {
		return f.summary, err
	}
	f.endStream()
	if len(f.summary.Replies) > 0 {
		return f.summary, nil
	}
	const expected = "there is no Responses, Chat Completions or Messages reply in it"
	if len(f.early) == 0 {
		return f.summary, errors.New(expected)
	}
	return f.summary, fmt.Errorf("line %d: %s, and %s", f.early[0].Line, strings.TrimSuffix(f.early[0].Message, "."), expected)
}

type file struct {
	found   func(Finding)
	summary FileSummary
	// early buffers the findings from before the first reply. If no reply ever comes,
	// the file is of the wrong kind, and the first of them becomes the error.
	early []Finding

	// stream checks the streamed reply that is being read, if any, and form is its form.
	form   string
	stream grammar.Checker
}

// A probe is enough of a value to tell what it is.
type probe struct {
	Type    string `json:"type"`
	Object  string `json:"object"`
	Deleted bool   `json:"deleted"`
	Choices []struct {
		Message *struct{} `json:"message"`
	} `json:"choices"`
	Output     []struct{}        `json:"output"`
	Status     string            `json:"status"`
	StopReason string            `json:"stop_reason"`
	Usage      *struct{}         `json:"usage"`
	Error      json.RawMessage   `json:"error"`
	Data       []json.RawMessage `json:"data"`
	// Response is how a line of a batch's output wraps its reply.
	Response struct {
		Body json.RawMessage `json:"body"`
	} `json:"response"`
}

func (f *file) addPiece(piece capture.Piece) {
	switch {
	case piece.Kind == capture.Value:
		f.addValue(piece)
	case piece.Kind == capture.Done && f.stream != nil:
		f.stream.Done(piece.Line)
	case piece.Kind == capture.Done:
		f.count(formEmpty)
	// After an unfinished stream, the next HTTP reply may be its resumption.
	case f.stream != nil && (f.stream.Ended() || f.form != formResponses):
		f.endStream()
	}
}

// addValue works out what kind of reply or event a JSON value is, and checks it as that.
func (f *file) addValue(piece capture.Piece) {
	var (
		p    probe
		list []json.RawMessage
	)
	isArray := bytes.HasPrefix(piece.Data, []byte("[")) && json.Unmarshal(piece.Data, &list) == nil
	err := json.Unmarshal(piece.Data, &p)
	syntax, broken := errors.AsType[*json.SyntaxError](err)
	failed := p.Type == "error" || p.Object == "error" || piece.Name == "error" || p.Error != nil && string(p.Error) != "null"
	switch {
	case p.Type == "ping" || p.Type == "keepalive" || piece.Name == "ping" || piece.Name == "keepalive":
		f.skip(piece)
	case broken && !failed:
		f.report(Finding{
			Severity: Error, Code: grammar.Unreadable, Line: piece.Line, Stored: jsondiff.Head(string(piece.Data)),
			Message: fmt.Sprintf("A value is not JSON (%v).", syntax),
		})
	case isArray:
		f.addValues(piece, list)
	case p.Object == "list" && len(p.Data) == 0 || p.Deleted:
		f.count(formEmpty)
	case p.Object == "list":
		f.addValues(piece, p.Data)
	case strings.HasPrefix(p.Type, "response."):
		f.addEvent(formResponses, piece)
	case strings.HasPrefix(p.Type, "message_") || strings.HasPrefix(p.Type, "content_block_"):
		f.addEvent(formMessages, piece)
	case p.Object == "response" || p.Output != nil && p.Status != "":
		f.addUnstreamed(formResponse, grammar.Response(piece.Line, piece.Data))
	case p.Type == "message" && p.Status == "" || p.StopReason != "":
		f.addUnstreamed(formMessage, grammar.Message(piece.Line, piece.Data))
	case len(p.Choices) > 0 && !piece.Framed && (p.Choices[0].Message != nil || p.Object == "text_completion"):
		completion := &grammar.Chat{}
		completion.Add(piece.Line, piece.Data)
		f.addUnstreamed(formCompletion, completion.End())
	case p.Choices != nil || p.Usage != nil && f.form == formChat:
		f.addEvent(formChat, piece)
		if failed {
			f.stream.Error()
		}
	case p.Response.Body != nil:
		f.addValues(piece, []json.RawMessage{p.Response.Body})
	case failed && f.stream != nil && (piece.Framed || !f.stream.Ended()):
		f.skip(piece)
		f.stream.Error()
	case failed:
		f.addUnstreamed(formError, nil)
	default:
		f.skip(piece)
		f.report(Finding{
			Severity: Warning, Code: "unrecognised", Line: piece.Line, Stored: jsondiff.Head(string(piece.Data)),
			Message: "A value is of no known dialect.",
		})
	}
}

// skip is for an event that says nothing about the reply. A Responses stream still
// gets it, because it may use up a sequence number.
func (f *file) skip(piece capture.Piece) {
	if f.form == formResponses && json.Valid(piece.Data) {
		f.stream.Add(piece.Line, piece.Data)
	}
}

// addValues checks the values that a list or a wrapper contains, as if each were on the line of piece.
func (f *file) addValues(piece capture.Piece, values []json.RawMessage) {
	for _, value := range values {
		piece.Data = value
		f.addValue(piece)
	}
}

// addEvent passes an event to the current stream, or to a new one if it does not belong to that.
func (f *file) addEvent(form string, piece capture.Piece) {
	if f.form != form || !f.stream.Continues(piece.Data) {
		f.endStream()
		f.count(form)
		f.form = form
		switch form {
		case formResponses:
			f.stream = &grammar.Responses{}
		case formMessages:
			f.stream = &grammar.Messages{}
		default:
			f.stream = &grammar.Chat{Framed: piece.Framed}
		}
	}
	f.stream.Add(piece.Line, piece.Data)
}

func (f *file) endStream() {
	if f.stream != nil {
		f.reportFaults(f.stream.End())
	}
	f.form, f.stream = "", nil
}

// addUnstreamed counts a reply that is one value, and reports its faults.
func (f *file) addUnstreamed(form string, faults []grammar.Fault) {
	f.endStream()
	f.count(form)
	f.reportFaults(faults)
}

func (f *file) count(form string) {
	f.summary.Replies[form]++
	for _, finding := range f.early {
		f.report(finding)
	}
	f.early = nil
}

func (f *file) reportFaults(faults []grammar.Fault) {
	for _, fault := range faults {
		finding := findingOf(fault)
		finding.Line = fault.At
		f.report(finding)
	}
}

func (f *file) report(finding Finding) {
	const maxEarly = 100
	if len(f.summary.Replies) > 0 {
		f.summary.add(finding)
		f.found(finding)
	} else if len(f.early) < maxEarly {
		f.early = append(f.early, finding)
	}
}
