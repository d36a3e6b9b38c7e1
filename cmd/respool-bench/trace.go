package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// traceBlockTokens is how many tokens one of a trace's hash_ids stands for.
const traceBlockTokens = 512

// The limits of a trace.
const (
	maxTraceLineBytes = 1 << 20
	maxTraceRequests  = 1_000_000
	maxTraceBlocks    = 20_000_000
	maxTraceTokens    = 1_000_000
	maxTraceSpan      = 7 * 24 * time.Hour
	// maxTimestamp allows Unix times in milliseconds.
	maxTimestamp = 9e12
)

// A traceRequest is one request of a trace in Mooncake's format.
type traceRequest struct {
	// at is the time since the trace's first request.
	at                        time.Duration
	inputTokens, outputTokens int
	// blocks name the prompt's blocks. The last may be a partial one.
	blocks []int64
}

// A traceLine is a request as it is written. A field that is missing is nil.
type traceLine struct {
	Timestamp    *float64 `json:"timestamp"`
	InputLength  *int     `json:"input_length"`
	OutputLength *int     `json:"output_length"`
	HashIDs      []int64  `json:"hash_ids"`
}

func readTrace(path string) ([]traceRequest, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	trace, err := parseTrace(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return trace, nil
}

// parseTrace returns the requests in the order of their times.
func parseTrace(r io.Reader) ([]traceRequest, error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxTraceLineBytes)
	var trace []traceRequest
	lineNumber, blocks := 0, 0
	for lines.Scan() {
		lineNumber++
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		request, err := parseTraceLine(text)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", lineNumber, err)
		}
		trace = append(trace, request)
		blocks += len(request.blocks)
		if len(trace) > maxTraceRequests || blocks > maxTraceBlocks {
			return nil, fmt.Errorf("line %d: a trace may have at most %d requests and %d hash_ids", lineNumber, maxTraceRequests, maxTraceBlocks)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: a line must be shorter than %d bytes", lineNumber+1, maxTraceLineBytes)
	case err != nil:
		return nil, err
	case len(trace) == 0:
		return nil, errors.New("the trace has no requests")
	}

	slices.SortStableFunc(trace, func(a, b traceRequest) int { return cmp.Compare(a.at, b.at) })
	first := trace[0].at
	for i := range trace {
		trace[i].at -= first
	}
	if span := trace[len(trace)-1].at; span > maxTraceSpan {
		return nil, fmt.Errorf("the timestamps, read as milliseconds, span %s, and the limit is %s", span, maxTraceSpan)
	}
	return trace, nil
}

func parseTraceLine(text []byte) (traceRequest, error) {
	var line traceLine
	err := json.Unmarshal(text, &line)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrongType.Field != "" {
		return traceRequest{}, fmt.Errorf("%s cannot take the JSON %.40s", wrongType.Field, wrongType.Value)
	}
	if err != nil {
		return traceRequest{}, fmt.Errorf("each line must be one JSON object: %w", err)
	}
	if err := line.check(); err != nil {
		return traceRequest{}, err
	}
	return traceRequest{
		at:          time.Duration(*line.Timestamp*1000) * time.Microsecond,
		inputTokens: *line.InputLength, outputTokens: *line.OutputLength, blocks: line.HashIDs,
	}, nil
}

func (l *traceLine) check() error {
	switch {
	case l.Timestamp == nil || *l.Timestamp < 0 || *l.Timestamp > maxTimestamp:
		return fmt.Errorf("timestamp must be a number of milliseconds from 0 to %.0f", maxTimestamp)
	case l.InputLength == nil || *l.InputLength < 1 || *l.InputLength > maxTraceTokens:
		return fmt.Errorf("input_length must be from 1 to %d", maxTraceTokens)
	case l.OutputLength == nil || *l.OutputLength < 0 || *l.OutputLength > maxTraceTokens:
		return fmt.Errorf("output_length must be from 0 to %d", maxTraceTokens)
	case len(l.HashIDs) != blocksFor(*l.InputLength):
		return fmt.Errorf("hash_ids has %d ids, but an input_length of %d needs %d, one for each %d tokens",
			len(l.HashIDs), *l.InputLength, blocksFor(*l.InputLength), traceBlockTokens)
	}
	return nil
}

// blocksFor returns how many blocks a prompt of that length has, counting a partial one.
func blocksFor(tokens int) int { return (tokens + traceBlockTokens - 1) / traceBlockTokens }
