package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"respool/events"
)

const (
	// AckWait is how long a delivered job may go unanswered before another
	// worker gets it.
	AckWait  = 5 * time.Second
	pullWait = 5 * time.Second
)

// A Lane is one model's queue of interactive or of background jobs.
type Lane struct {
	Model      string
	Background bool
}

func (l Lane) name() string {
	if l.Background {
		return subjectToken(l.Model) + "-background"
	}
	return subjectToken(l.Model) + "-interactive"
}

func (b *Bus) jobStream() string { return strings.ToUpper(b.namespace) + "_JOBS" }

// A Queue is the state of the job stream.
type Queue struct {
	// Created changes when every queued job has been lost.
	Created time.Time
	Bytes   uint64
}

// EnsureQueue creates the job stream if it is missing. With replicas of zero, it has as many as the cluster can give it, up to three.
func (b *Bus) EnsureQueue(ctx context.Context, replicas int) (Queue, error) {
	stream, err := b.js.Stream(ctx, b.jobStream())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = b.createQueue(ctx, replicas)
	}
	if err != nil {
		return Queue{}, fmt.Errorf("find or create the JetStream stream %s: %w", b.jobStream(), err)
	}
	info := stream.CachedInfo()
	return Queue{info.Created, info.State.Bytes}, nil
}

// maxQueueBytes is room for about 50,000 jobs. Some accounts require a limit. A job that does not fit is published again.
const maxQueueBytes = 16 << 20

// createQueue creates the best stream that NATS allows: with the most replicas, and then in memory.
func (b *Bus) createQueue(ctx context.Context, replicas int) (stream jetstream.Stream, err error) {
	counts := []int{max(replicas, 1)}
	if replicas == 0 && b.conn.ConnectedClusterName() != "" {
		counts = []int{3, 1} // two replicas need both of their nodes
	}
	for _, count := range counts {
		for _, storage := range []jetstream.StorageType{jetstream.MemoryStorage, jetstream.FileStorage} {
			stream, err = b.js.CreateStream(ctx, jetstream.StreamConfig{
				Name: b.jobStream(), Subjects: []string{b.namespace + ".job.>"}, Replicas: count,
				Retention: jetstream.WorkQueuePolicy, Storage: storage, MaxBytes: maxQueueBytes,
				// Each job has its own subject, so publishing one that is still queued changes nothing.
				MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
				// Clears out the jobs of models that are gone. A job still wanted is published again.
				MaxAge: 24 * time.Hour,
			})
			if _, refused := errors.AsType[*jetstream.APIError](err); !refused {
				return stream, err
			}
		}
	}
	return nil, err
}

// Dispatch queues a job. It waits for no acknowledgement: the projector
// publishes again whatever does not start.
func (b *Bus) Dispatch(job events.Job) {
	lane := Lane{job.Model, job.Background}
	b.send(fmt.Sprintf("%s.job.%s.%s.%d", b.namespace, lane.name(), job.ResponseID, job.Attempt), "", events.Encode(job))
}

// A Delivery is a job in a worker's hands. A lost answer only makes the job be
// delivered again, so the methods report no error.
type Delivery struct {
	events.Job
	msg jetstream.Msg
}

// Done takes the job off the queue.
func (d *Delivery) Done() { _ = d.msg.Ack() }

// GiveBack offers the job to another worker.
func (d *Delivery) GiveBack() { _ = d.msg.Nak() }

// Keep restarts the job's AckWait.
func (d *Delivery) Keep() { _ = d.msg.InProgress() }

// A Puller takes jobs from a lane. It is for one goroutine.
type Puller struct {
	bus      *Bus
	lane     Lane
	consumer jetstream.Consumer
}

// Puller returns a puller for the lane, which all of its workers share.
func (b *Bus) Puller(lane Lane) *Puller { return &Puller{bus: b, lane: lane} }

// Pull hands over up to limit jobs, each as it comes, and returns after a few
// seconds at most.
func (p *Puller) Pull(ctx context.Context, limit int, take func(*Delivery)) error {
	ctx, cancel := context.WithTimeout(ctx, pullWait)
	defer cancel()
	consumer := p.consumer
	if consumer == nil {
		var err error
		consumer, err = p.bus.js.CreateOrUpdateConsumer(ctx, p.bus.jobStream(), jetstream.ConsumerConfig{
			Durable: p.lane.name(), FilterSubject: p.bus.namespace + ".job." + p.lane.name() + ".>",
			AckPolicy: jetstream.AckExplicitPolicy, AckWait: AckWait, MaxAckPending: -1, MaxWaiting: 4096,
		})
		if err != nil {
			return err
		}
	}
	// The consumer is created again after every empty pull, because NATS may have lost it.
	p.consumer = nil
	batch, err := consumer.Fetch(limit, jetstream.FetchContext(ctx))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		p.consumer = consumer
		delivery := &Delivery{msg: msg}
		if err := events.Decode(msg.Data(), &delivery.Job); err != nil {
			p.bus.log.Warn("dropped a job", "error", err)
			delivery.Done()
			continue
		}
		take(delivery)
	}
	if ctx.Err() != nil {
		return nil // running out of time is how an idle pull ends
	}
	return batch.Error()
}
