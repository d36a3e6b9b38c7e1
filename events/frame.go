package events

import (
	"encoding/binary"
	"slices"
)

// A RunFrame is one run's share of a frame. With no deltas it is a heartbeat.
type RunFrame struct {
	ResponseID string
	Attempt    int
	Run        uint64
	// From is the index, within the run, of the first delta.
	From   int
	Deltas []Delta
}

// NewFrame starts a frame, to which AppendRun adds.
func NewFrame() []byte { return []byte{encodingVersion} }

// AppendRun adds a run to a frame. Each of deltas is the result of one
// Delta.Append, so that sending a delta again does not encode it again.
func AppendRun(frame []byte, job *Job, run uint64, from int, deltas [][]byte) []byte {
	frame = appendBytes(frame, job.ResponseID)
	frame = appendInt(frame, job.Attempt)
	frame = binary.AppendUvarint(frame, run)
	frame = appendInt(frame, from)
	frame = appendInt(frame, len(deltas))
	for _, delta := range deltas {
		frame = append(frame, delta...)
	}
	return frame
}

// DecodeFrame reads the runs of a frame.
func DecodeFrame(data []byte) ([]RunFrame, error) {
	r := newReader(data)
	var runs []RunFrame
	for r.more() {
		run := RunFrame{ResponseID: string(r.bytes()), Attempt: r.int(), Run: r.uint64(), From: r.int()}
		count := r.int()
		// A delta takes at least two bytes, so a false count cannot cause a large allocation.
		run.Deltas = slices.Grow(run.Deltas, min(count, len(r.data)/2))
		for ; count > 0 && r.err == nil; count-- {
			run.Deltas = append(run.Deltas, r.delta())
		}
		runs = append(runs, run)
	}
	if r.err != nil {
		return nil, r.err
	}
	return runs, nil
}

// An Ack is the projector's answer for one run of a frame. Those with a prompt
// are sent before the commit and acknowledge nothing; the others come after it.
type Ack struct {
	Run uint64
	// Next is how many of the run's deltas are committed.
	Next int
	// Stop says that the run does not own, or no longer owns, an attempt.
	Stop bool
	// Prompt answers a run's first delta when it is small. A worker that gets
	// none asks for it with PromptRequest.
	Prompt []byte
}

// EncodeAcks encodes the reply to a frame.
func EncodeAcks(acks []Ack) []byte {
	buf := []byte{encodingVersion}
	for _, ack := range acks {
		var stop byte
		if ack.Stop {
			stop = 1
		}
		buf = binary.AppendUvarint(buf, ack.Run)
		buf = appendInt(buf, ack.Next)
		buf = append(buf, stop)
		buf = appendBytes(buf, ack.Prompt)
	}
	return buf
}

// DecodeAcks reverses EncodeAcks.
func DecodeAcks(data []byte) ([]Ack, error) {
	r := newReader(data)
	var acks []Ack
	for r.more() {
		acks = append(acks, Ack{Run: r.uint64(), Next: r.int(), Stop: r.byte() == 1, Prompt: r.bytes()})
	}
	if r.err != nil {
		return nil, r.err
	}
	return acks, nil
}
