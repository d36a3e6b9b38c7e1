package memory

import (
	"cmp"
	"context"
	"time"

	"respool/events"
	"respool/replay"
)

// NextEvents is Reader.Next for a context whose claim is the account's Work. If the store
// has charged that for the events, they are large, and count as a reply until the next call.
func (a *Account) NextEvents(ctx context.Context, reader *replay.Reader, idle <-chan time.Time) ([]events.Event, error) {
	a.Reply.Release()
	list, err := reader.Next(ctx, idle)
	if a.Work.Size() > 0 {
		err = cmp.Or(err, a.Reply.Await(ctx, sizeWhileSent(list)))
		a.Work.Release()
	}
	return list, err
}

// sizeWhileSent returns the bytes of some events, and of the copy that is made of each in turn to send it.
func sizeWhileSent(list []events.Event) int {
	total, largest := 0, 0
	for _, event := range list {
		total += len(event.Data)
		largest = max(largest, len(event.Data))
	}
	return total + largest
}
