package gateway

import (
	"respool/events"
	"respool/store"
)

// Steer asks that a response end, as incomplete, once its open item is finished.
// One that has made a call for the client, or that finishes first, completes as usual.
//
// Nothing is stored, and the message may be lost. So the caller, which must know the
// response to be its tenant's, repeats this about once a second until the response ends.
func (g *Gateway) Steer(id string) {
	g.Bus.Notify(store.PartitionOf(id), events.Notice{Steered: []string{id}})
}

// Interrupt is like Steer, but the response ends at once, and its open items are incomplete.
func (g *Gateway) Interrupt(id string) {
	g.Bus.Notify(store.PartitionOf(id), events.Notice{Interrupted: []string{id}})
}
