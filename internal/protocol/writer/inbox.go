package writer

import (
	"slices"

	"respool/events"
)

const (
	// InboxSize is how many messages may wait. More are dropped, and their senders repeat them.
	InboxSize = 1024
	// batchDeltas is the number of deltas at which a batch takes no further message.
	batchDeltas = 50_000
)

// A Frame is a worker's message: the unacknowledged deltas of its runs in one partition.
type Frame struct {
	Runs []events.RunFrame
	// ReplyTo is the address for the replies, and MaxReplyBytes is how much of prompts one reply can carry.
	ReplyTo       string
	MaxReplyBytes int
}

// A Message is a frame from a worker, or a notice from an API. Exactly one field is set.
type Message struct {
	Frame  *Frame
	Notice *events.Notice
	// load is in a message that the writer queues for itself. It names responses to read into memory.
	load []string
}

// Receive queues a message for the next batch. The writer may change the message afterwards.
func (w *Writer) Receive(message Message) {
	if w.inbox.len() < InboxSize {
		w.inbox.waiting = append(w.inbox.waiting, message)
	}
}

type inbox struct{ waiting []Message }

func (in *inbox) len() int { return len(in.waiting) }

// backedUp reports whether messages may have been dropped, or soon will be.
func (in *inbox) backedUp() bool { return in.len() >= InboxSize/2 }

// take removes the oldest messages, as many as make one batch.
func (in *inbox) take() []Message {
	count, deltas := 0, 0
	for count < in.len() && deltas < batchDeltas {
		if frame := in.waiting[count].Frame; frame != nil {
			for i := range frame.Runs {
				deltas += len(frame.Runs[i].Deltas)
			}
		}
		count++
	}
	taken := slices.Clone(in.waiting[:count])
	in.waiting = slices.Delete(in.waiting, 0, count)
	return taken
}
