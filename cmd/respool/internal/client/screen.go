package client

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"respool/events"
)

// queuedAfter is how long a response may wait before that is worth saying.
const queuedAfter = 2 * time.Second

// A screen puts the answer on one stream and all else on the other, and keeps
// them from sharing a line where both go to the same place.
type screen struct {
	answer, notes io.Writer
	// terminal is set if the answer goes to one. Otherwise it gets exactly the model's text.
	terminal bool

	mu sync.Mutex
	// openAnswer and openNotes are set while a stream's last line is unfinished.
	openAnswer, openNotes bool
	thinking              bool
	// queued is the pending note that the response has not begun.
	queued *time.Timer
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (s *screen) show(event *events.Payload) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelQueuedNote()
	switch event.Type {
	case events.ResponseCreated:
		s.queued = time.AfterFunc(queuedAfter, s.stillQueued)
	case events.TextDelta, events.RefusalDelta:
		return s.writeAnswer(event.Delta)
	case events.ReasoningDelta, events.SummaryDelta:
		s.writeThought(event.Delta)
	case events.ItemDone:
		// A cut call is left for the status to name.
		if item := event.Item; item != nil && isCall(*item) && item.Status == events.Completed {
			s.line("call: " + item.Name + " " + item.Text())
		} else if item != nil && (item.Type == events.MCPCall || item.Type == events.MCPApprovalRequest) {
			s.line(describeHosted(item))
		}
	}
	return nil
}

func (s *screen) writeAnswer(text string) error {
	if text == "" {
		return nil
	}
	if s.thinking {
		s.endLine()
		fmt.Fprintln(s.notes)
	}
	s.thinking = false
	s.openAnswer = !strings.HasSuffix(text, "\n")
	if s.terminal {
		text = escapeControls(text)
	}
	if _, err := io.WriteString(s.answer, text); err != nil {
		return fmt.Errorf("write the answer: %w", err)
	}
	return nil
}

func (s *screen) writeThought(text string) {
	if !s.thinking {
		s.endLine()
		text = "thinking: " + strings.TrimLeft(text, "\n")
	}
	s.thinking = true
	s.openNotes = !strings.HasSuffix(text, "\n")
	fmt.Fprint(s.notes, escapeControls(text))
}

func (s *screen) stillQueued() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued != nil {
		s.line("queued: waiting for a free slot, or for the model's engine to come up")
	}
}

// cancelQueuedNote must be called with mu locked.
func (s *screen) cancelQueuedNote() {
	if s.queued != nil {
		s.queued.Stop()
		s.queued = nil
	}
}

// note writes one line of respool's own.
func (s *screen) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.line(fmt.Sprintf(format, args...))
}

func (s *screen) line(text string) {
	s.endLine()
	s.thinking = false
	fmt.Fprintln(s.notes, escapeLine(text))
}

func (s *screen) endLine() {
	if s.openAnswer && s.terminal {
		fmt.Fprintln(s.answer)
	} else if s.openAnswer || s.openNotes {
		fmt.Fprintln(s.notes)
	}
	s.openAnswer, s.openNotes = false, false
}

// finish ends the response's text, so that whatever comes next starts a line.
func (s *screen) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelQueuedNote()
	s.endLine()
}
