package writer

import "respool/events"

// maxGrantedPrompt is the longest prompt that is sent in a grant. A worker fetches a longer one in pieces.
const maxGrantedPrompt = 64 << 10

// grantPrompts sends their prompts to the runs that have just claimed an
// attempt, so that their engines work while the claim is committed. A grant
// acknowledges nothing: if the commit fails, the run claims the attempt again.
func (w *Writer) grantPrompts(frame *Frame) {
	var grants []events.Ack
	room := frame.MaxReplyBytes
	for i := range frame.Runs {
		run := &frame.Runs[i]
		e := w.batch.byID[run.ResponseID]
		if e.state != inMemory || e.response.prompt == nil || e.response.stateOf(run) != current {
			continue
		}
		prompt := e.response.prompt
		e.response.prompt = nil
		// An attempt that continues earlier text needs that text too, which only a fetched prompt has.
		if run.From == 0 && e.response.fold.Resume() == nil && len(prompt) <= room {
			grants = append(grants, events.Ack{Run: run.Run, Prompt: prompt})
			room -= len(prompt)
			e.granted = true
		}
	}
	w.reply(frame, grants)
}

// acknowledge answers a frame once the batch's commits are over. It leaves out
// a run that it cannot vouch for, which the worker sends again with its next heartbeat.
func (w *Writer) acknowledge(frame *Frame) {
	acks := make([]events.Ack, 0, len(frame.Runs))
	for i := range frame.Runs {
		run := &frame.Runs[i]
		e := w.batch.byID[run.ResponseID]
		switch {
		case e.state == unknown, e.state == postponed, e.state == aside:
		case e.state == inMemory && e.response.stateOf(run) == current:
			acks = append(acks, events.Ack{Run: run.Run, Next: e.response.committed.Next})
		default:
			acks = append(acks, events.Ack{Run: run.Run, Stop: true})
		}
	}
	if len(acks) == 0 && frame.needsReply {
		w.effects.Replies = append(w.effects.Replies, Reply{To: frame.ReplyTo})
	}
	w.reply(frame, acks)
}
