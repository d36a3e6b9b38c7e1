package bus

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"respool/events"
)

func (b *Bus) partitionSubject(partition int, kind string) string {
	return fmt.Sprintf("%s.partition.%d.%s", b.namespace, partition, kind)
}

// A Frame is a worker's message to a partition's projector.
type Frame struct {
	Runs []events.RunFrame
	// ReplyTo is the subject for Answer.
	ReplyTo string
}

// Answer replies to a frame.
func (b *Bus) Answer(replyTo string, acks []events.Ack) {
	b.send(replyTo, "", events.EncodeAcks(acks))
}

// Notify sends a notice to a partition's projector.
func (b *Bus) Notify(partition int, notice events.Notice) {
	b.send(b.partitionSubject(partition, "notice"), "", events.Encode(notice))
}

// ServePartition receives a partition's frames and notices, and answers requests
// for pieces of its prompts. It joins no queue group: a frozen projector
// that is still subscribed would get, and lose, a share of the messages.
func (b *Bus) ServePartition(
	partition int, onFrame func(*Frame), onNotice func(*events.Notice), promptPiece func(events.PromptRequest) ([]byte, error),
) Subscription {
	prompts := serve(b, b.partitionSubject(partition, "prompt"), "", promptPiece)
	frames := b.listen(b.partitionSubject(partition, "frame"), "", func(msg *nats.Msg) error {
		runs, err := events.DecodeFrame(msg.Data)
		if err == nil {
			onFrame(&Frame{Runs: runs, ReplyTo: msg.Reply})
		}
		return err
	})
	notices := b.listen(b.partitionSubject(partition, "notice"), "", func(msg *nats.Msg) error {
		var notice events.Notice
		err := events.Decode(msg.Data, &notice)
		if err == nil {
			onNotice(&notice)
		}
		return err
	})
	return Subscription{slices.Concat(frames.subs, notices.subs, prompts.subs)}
}

// A FrameConn carries one worker's frames to one partition. Replies are not tied to
// a waiting request, so that one which comes late still counts.
type FrameConn struct {
	Subscription
	bus            *Bus
	subject, inbox string
}

// OpenFrameConn calls onAcks for each reply, with the number of the frame it answers.
func (b *Bus) OpenFrameConn(partition int, onAcks func(frame int, acks []events.Ack)) *FrameConn {
	conn := &FrameConn{bus: b, subject: b.partitionSubject(partition, "frame"), inbox: b.conn.NewInbox() + "."}
	conn.Subscription = b.listen(conn.inbox+"*", "", func(msg *nats.Msg) error {
		if len(msg.Data) == 0 {
			return nil // the NATS server sends an empty reply when no projector is listening
		}
		number, err := strconv.Atoi(strings.TrimPrefix(msg.Subject, conn.inbox))
		if err != nil {
			return err
		}
		acks, err := events.DecodeAcks(msg.Data)
		if err == nil {
			onAcks(number, acks)
		}
		return err
	})
	return conn
}

// Send publishes an encoded frame.
func (c *FrameConn) Send(number int, frame []byte) {
	c.bus.send(c.subject, c.inbox+strconv.Itoa(number), frame)
}
