package writer

// defaultLoadBytes bounds one load, so that after a takeover the short streams move while the long ones are still being read.
const defaultLoadBytes = 2 << 20

// postpone queues again what the batch has for the responses that its load left out.
// Their controls are dropped, because they could be out of date by then. The next sweep finds them again.
func (w *Writer) postpone(ids []string) {
	if len(ids) == 0 {
		return
	}
	b := w.batch
	for _, id := range ids {
		b.byID[id].state = postponed
	}
	for _, frame := range b.frames {
		rest := &Frame{ReplyTo: frame.ReplyTo, MaxReplyBytes: frame.MaxReplyBytes}
		for _, run := range frame.Runs {
			if b.byID[run.ResponseID].state == postponed {
				rest.Runs = append(rest.Runs, run)
				// The wait is this writer's doing, and must not count as the worker's silence.
				w.liveness.sawWorker(run.ResponseID)
			}
		}
		if len(rest.Runs) > 0 {
			w.Receive(Message{Frame: rest})
		}
	}
	var toLoad []string
	for _, id := range b.toLoad {
		if b.byID[id].state == postponed {
			toLoad = append(toLoad, id)
		}
	}
	w.loadLater(toLoad)
}

// loadLater makes a later batch read responses into memory.
func (w *Writer) loadLater(ids []string) {
	if len(ids) > 0 {
		w.Receive(Message{load: ids})
	}
}
