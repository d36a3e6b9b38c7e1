package uplink

import (
	"time"

	"respool/events"
)

// An UpdateKind is a piece of news for a run.
type UpdateKind int

// A run gets at most one of Granted and GrantedWithoutPrompt, and nothing after Stopped.
const (
	// Granted says that the run owns its attempt, and carries the prompt.
	Granted UpdateKind = iota
	// GrantedWithoutPrompt says that the run owns its attempt, and must fetch the prompt itself.
	GrantedWithoutPrompt
	// HasRoom says that a run which had to wait may read its engine again.
	HasRoom
	// Stopped says that the run is over: all of it is committed, or the rest is not wanted.
	Stopped
)

// An Update is what the caller must tell a run.
type Update struct {
	Run    uint64
	Kind   UpdateKind
	Prompt []byte
}

// Receive takes a reply to the frame with this number. Replies may be repeated, late or out of order.
func (l *Link) Receive(now time.Time, frame int, acks []events.Ack) []Update {
	// The projector sends two kinds of reply in one encoding. Grants, which all have a prompt, come before the commit.
	if len(acks) > 0 && len(acks[0].Prompt) > 0 {
		return l.receiveGrants(acks)
	}
	return l.receiveAcks(now, frame, acks)
}

func (l *Link) receiveGrants(grants []events.Ack) []Update {
	var updates []Update
	for _, grant := range grants {
		if run := l.byID[grant.Run]; run != nil && run.state == claiming {
			run.state = owning
			run.noteGranted()
			updates = append(updates, Update{Run: run.id, Kind: Granted, Prompt: grant.Prompt})
		}
	}
	return updates
}

func (l *Link) receiveAcks(now time.Time, frame int, acks []events.Ack) []Update {
	if !l.silentSince.IsZero() {
		l.pacer.observe(now.Sub(l.silentSince))
		l.silentSince = time.Time{}
	}
	if frame == l.latestFrame {
		l.state = readyToSend
	}
	var updates []Update
	for _, ack := range acks {
		if run := l.byID[ack.Run]; run != nil {
			updates = l.applyAck(updates, run, ack)
		}
	}
	return updates
}

func (l *Link) applyAck(updates []Update, run *Run, ack events.Ack) []Update {
	run.unansweredSince = time.Time{}
	if ack.Stop {
		l.remove(run)
		return append(updates, Update{Run: run.id, Kind: Stopped})
	}
	// An acknowledgement can be older than the last, or be for deltas that this run never had.
	if ack.Next <= run.committed || ack.Next > run.committed+len(run.backlog) {
		return updates
	}
	if run.state == claiming {
		run.state = owning
		updates = append(updates, Update{Run: run.id, Kind: GrantedWithoutPrompt})
	}
	run.dropCommitted(ack.Next)
	if run.waitsForRoom && !run.full() {
		run.waitsForRoom = false
		updates = append(updates, Update{Run: run.id, Kind: HasRoom})
	}
	return updates
}
