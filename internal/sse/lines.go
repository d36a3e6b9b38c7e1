package sse

import (
	"bufio"
	"bytes"
	"io"
)

// NewLineScanner returns a scanner of lines that end in LF, CR or CRLF, each of at most
// maxLine bytes. It returns a line at its CR, without waiting to see whether an LF follows.
func NewLineScanner(r io.Reader, maxLine int) *bufio.Scanner {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, maxLine)
	scanner.Split(new(lineSplitter).split)
	return scanner
}

type lineSplitter struct {
	// afterCR is set if the last line ended in a CR, so that an LF at the start belongs to it.
	afterCR bool
	// searched is how much of an unfinished line is known to have no line end,
	// so that a long line is not searched again after each read.
	searched int
}

// split is a bufio.SplitFunc.
func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, s.searched)
	s.searched = 0
	if i := indexLineEnd(data[from:]); i >= 0 {
		end := from + i
		s.afterCR = data[end] == '\r'
		return end + 1, data[start:end], nil
	}
	if !atEOF {
		s.searched = len(data)
		return 0, nil, nil
	}
	if len(data) > start {
		return len(data), data[start:], nil
	}
	return 0, nil, nil
}

// indexLineEnd is bytes.IndexAny for CR and LF, several times faster.
func indexLineEnd(data []byte) int {
	lf := bytes.IndexByte(data, '\n')
	if lf >= 0 {
		data = data[:lf]
	}
	if cr := bytes.IndexByte(data, '\r'); cr >= 0 {
		return cr
	}
	return lf
}
