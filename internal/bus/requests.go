package bus

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"respool/events"
	"respool/internal/wait"
)

const (
	modelsSubject = ".models"
	countPrefix   = ".count."
	queueGroup    = "respool"

	requestWait = 3 * time.Second
	countWait   = 30 * time.Second
	retryAfter  = 100 * time.Millisecond
)

// ErrNobody is for a request that no process is there to answer.
var ErrNobody = nats.ErrNoResponders

// serve answers requests of one type. An error leaves the request unanswered,
// and the sender asks again.
func serve[T any](b *Bus, subject, group string, answer func(T) ([]byte, error)) Subscription {
	return b.listen(subject, group, func(msg *nats.Msg) error {
		var question T
		if err := events.Decode(msg.Data, &question); err != nil {
			return err
		}
		reply, err := answer(question)
		if err == nil {
			b.send(msg.Reply, "", reply)
		}
		return err
	})
}

// FetchPrompt reads a job's encoded prompt from its partition's projector. It
// keeps asking until ctx ends. Before each piece it calls awaitRoom with the bytes so far.
func (b *Bus) FetchPrompt(ctx context.Context, job *events.Job, awaitRoom func(context.Context, int) error) ([]byte, error) {
	return b.fetch(ctx, b.partitionSubject(job.Partition, "prompt"), job.ResponseID, awaitRoom)
}

// fetch asks for one piece at a time, so that a large prompt never floods a connection.
func (b *Bus) fetch(ctx context.Context, subject, responseID string, awaitRoom func(context.Context, int) error) ([]byte, error) {
	var (
		pieces  [][]byte
		fetched int
	)
	for {
		if err := awaitRoom(ctx, fetched); err != nil {
			return nil, err
		}
		request := events.PromptRequest{ResponseID: responseID, Offset: fetched, Limit: b.MaxContent()}
		msg, err := b.request(ctx, subject, request, requestWait)
		if err != nil {
			if !wait.For(ctx, retryAfter) {
				return nil, err
			}
			continue
		}
		pieces = append(pieces, msg.Data)
		fetched += len(msg.Data)
		if len(msg.Data) < request.Limit {
			return slices.Concat(pieces...), nil
		}
	}
}

// ServeAnnouncements receives workers' announcements, and replies to each one
// for which the callback returns nil.
func (b *Bus) ServeAnnouncements(remember func(events.Announcement) error) Subscription {
	// The reply has a body because that of a projector of the first release has none.
	answer := func(a events.Announcement) ([]byte, error) { return []byte("stored"), remember(a) }
	return serve(b, b.namespace+modelsSubject, queueGroup, answer)
}

// Announce returns once a projector has stored the announcement. It reports whether that projector is of the first release.
func (b *Bus) Announce(ctx context.Context, a events.Announcement) (byFirstRelease bool, err error) {
	reply, err := b.request(ctx, b.namespace+modelsSubject, a, requestWait)
	return err == nil && len(reply.Data) == 0, err
}

// CountTokens asks one of the model's workers for the length of a prompt.
func (b *Bus) CountTokens(ctx context.Context, prompt *events.Prompt) (events.Count, error) {
	encoded := events.Encode(prompt)
	request := events.CountRequest{Prompt: encoded}
	if len(encoded) > b.MaxContent() {
		request = events.CountRequest{Source: b.conn.NewInbox()}
		defer serve(b, request.Source, "", func(r events.PromptRequest) ([]byte, error) {
			if r.Offset < 0 || r.Offset > len(encoded) || r.Limit < 0 {
				return nil, errors.New("the piece lies outside the prompt")
			}
			return encoded[r.Offset:min(r.Offset+r.Limit, len(encoded))], nil
		}).Cancel()
	}
	var count events.Count
	msg, err := b.request(ctx, b.namespace+countPrefix+subjectToken(prompt.Request.Model), request, countWait)
	if err == nil {
		err = events.Decode(msg.Data, &count)
	}
	return count, err
}

// ServeCounts answers CountTokens for a model, one request at a time.
func (b *Bus) ServeCounts(ctx context.Context, model string, count func(context.Context, *events.Prompt) events.Count) Subscription {
	return serve(b, b.namespace+countPrefix+subjectToken(model), queueGroup, func(r events.CountRequest) (_ []byte, err error) {
		ctx, cancel := context.WithTimeout(ctx, countWait)
		defer cancel()
		if r.Source != "" {
			r.Prompt, err = b.fetch(ctx, r.Source, "", func(context.Context, int) error { return nil })
			if err != nil {
				return nil, err
			}
		}
		prompt, err := events.DecodePrompt(r.Prompt)
		if err != nil {
			return nil, err
		}
		return events.Encode(count(ctx, prompt)), nil
	})
}
