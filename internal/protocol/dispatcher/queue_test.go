package dispatcher

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
)

// Every decision looks at every group, so a tenant must not be able to make one for each of its requests.
func TestNeedsThatTheSameEnginesMeetShareAGroup(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	d := New(Config{Alone: true})
	addEngine := func(name string, slots int, lacks ...events.Feature) {
		models := []schedule.Model{{Model: events.Model{Name: "m", Lacks: lacks}}}
		engines := []schedule.Engine{{ID: name, Health: schedule.Up, Slots: slots, Models: models}}
		d.Receive(now, Message{Report: &schedule.Report{Worker: name, Number: 1, Full: true, Engines: engines}})
	}
	addEngine("full", 0)
	for bits := range 256 {
		ticket := &schedule.Ticket{Job: events.Job{ResponseID: fmt.Sprint(bits), Attempt: 1, Model: "m"}}
		for bit := range 8 {
			if bits>>bit&1 == 1 {
				ticket.Demand.Needs = append(ticket.Demand.Needs, events.Feature(fmt.Sprint("extra", bit)))
			}
		}
		d.Receive(now, Message{Ticket: ticket})
	}
	p := &d.modelNamed("m").pools[interactiveRank]
	require.Len(t, p.groups, 1)

	addEngine("lesser", 256, "extra0", "extra1")
	require.Len(t, p.groups, 2)
	orders := d.Next(now).Orders
	require.Len(t, orders, 1)
	require.Len(t, orders[0].Assign, 64)
	require.Equal(t, 192, p.waiting)
}
