package bus

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

func (b *Bus) presenceSubject(worker string) string {
	return b.namespace + ".worker." + subjectToken(worker) + ".presence"
}

// ShowPresence keeps a worker out of the result of AbsentWorkers. The subscription is all
// that counts, and nothing is answered, so a worker that is frozen or starved is still present.
func (b *Bus) ShowPresence(worker string) Subscription {
	return b.listen(b.presenceSubject(worker), "", func(*nats.Msg) error { return nil })
}

// AbsentWorkers returns those of the workers for which NATS has no subscription
// of ShowPresence. It takes one round trip to the server, and waits for no worker.
func (b *Bus) AbsentWorkers(workers []string) ([]string, error) {
	if len(workers) == 0 {
		return nil, b.Ping()
	}
	inbox := b.conn.NewInbox() + "."
	replies := make(chan *nats.Msg, len(workers))
	sub, err := b.conn.ChanSubscribe(inbox+"*", replies)
	if err != nil {
		return nil, err
	}
	defer Subscription{[]*nats.Subscription{sub}}.Cancel()
	for i, worker := range workers {
		b.send(b.presenceSubject(worker), inbox+strconv.Itoa(i), nil)
	}
	// The server says "no responders" as it reads each request, so those replies come before the ping's.
	if err := b.Ping(); err != nil {
		return nil, err
	}
	var absent []string
	for range len(replies) {
		reply := <-replies
		i, err := strconv.Atoi(strings.TrimPrefix(reply.Subject, inbox))
		if err == nil && i >= 0 && i < len(workers) && reply.Header.Get("Status") == "503" {
			absent = append(absent, workers[i])
		}
	}
	slices.Sort(absent)
	return absent, nil
}

// Reconnects counts the times that the connection has been made again.
func (b *Bus) Reconnects() uint64 { return b.conn.Stats().Reconnects }
