package bus

import (
	"github.com/nats-io/nats.go"

	"respool/events"
)

const logPrefix = ".log."

// PublishEvents tells a response's followers about committed events, given as
// events.EncodeEvents packs them. If they are too large for one message, it says
// only how far the log has come, and the followers read them from the store.
func (b *Bus) PublishEvents(responseID string, encoded []byte, nextSequence int) {
	if len(encoded) > b.MaxContent() {
		encoded = events.EncodeEvents(nextSequence, nil)
	}
	b.send(b.namespace+logPrefix+responseID, "", encoded)
}

// FollowEvents receives what is published of a response's log. All events
// before first are committed too.
func (b *Bus) FollowEvents(responseID string, receive func(first int, list []events.Event)) Subscription {
	return b.listen(b.namespace+logPrefix+responseID, "", func(msg *nats.Msg) error {
		first, list, err := events.DecodeEvents(msg.Data)
		if err == nil {
			receive(first, list)
		}
		return err
	})
}
