package bus

import (
	"slices"

	"github.com/nats-io/nats.go"

	"respool/events"
	"respool/internal/schedule"
)

const (
	ticketSubject  = ".dispatch.ticket"
	recheckSubject = ".dispatch.recheck"
	reportSubject  = ".dispatch.report"
)

// SendTicket tells the dispatcher of a response that has just been stored. If the message is lost, the dispatcher finds it in Postgres.
func (b *Bus) SendTicket(ticket *schedule.Ticket) {
	b.send(b.namespace+ticketSubject, "", events.Encode(ticket))
}

// SendRecheck tells the dispatcher to read the tickets of responses that are waiting again.
func (b *Bus) SendRecheck(responseIDs []string) {
	for some := range slices.Chunk(responseIDs, 1000) {
		b.send(b.namespace+recheckSubject, "", events.Encode(some))
	}
}

// SendReport tells the dispatcher of a worker's engines and runs.
func (b *Bus) SendReport(report *schedule.Report) {
	for _, message := range report.Messages() {
		b.send(b.namespace+reportSubject, "", events.Encode(message))
	}
}

func (b *Bus) ordersSubject(worker string) string {
	return b.namespace + ".worker." + subjectToken(worker) + ".orders"
}

// SendOrders sends the dispatcher's orders to a worker.
func (b *Bus) SendOrders(worker string, orders *schedule.Orders) {
	b.send(b.ordersSubject(worker), "", events.Encode(orders))
}

// ServeOrders receives the orders for a worker, one message at a time.
func (b *Bus) ServeOrders(worker string, obey func(*schedule.Orders)) Subscription {
	return hear(b, b.ordersSubject(worker), obey)
}

// DispatcherHandlers receive what the dispatcher listens to. Each is called on a goroutine of its own.
type DispatcherHandlers struct {
	Ticket  func(*schedule.Ticket)
	Recheck func(responseIDs *[]string)
	Report  func(*schedule.Report)
	// The rest are overheard. They are addressed to the partitions, to some projector, and to the job stream.
	Notice       func(*events.Notice)
	Announcement func(*events.Announcement)
	Job          func(*events.Job)
}

// ServeDispatcher joins no queue group: a frozen dispatcher that is still subscribed would get, and lose, a share of the messages.
func (b *Bus) ServeDispatcher(h DispatcherHandlers) Subscription {
	return Subscription{slices.Concat(
		hear(b, b.namespace+ticketSubject, h.Ticket).subs,
		hear(b, b.namespace+recheckSubject, h.Recheck).subs,
		hear(b, b.namespace+reportSubject, h.Report).subs,
		hear(b, b.namespace+".partition.*.notice", h.Notice).subs,
		hear(b, b.namespace+modelsSubject, h.Announcement).subs,
		hear(b, b.namespace+".job.>", h.Job).subs,
	)}
}

// hear receives messages of one type, and answers none.
func hear[T any](b *Bus, subject string, handle func(*T)) Subscription {
	return b.listen(subject, "", func(msg *nats.Msg) error {
		var message T
		err := events.Decode(msg.Data, &message)
		if err == nil {
			handle(&message)
		}
		return err
	})
}
