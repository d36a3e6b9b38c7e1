package projector

import (
	"context"

	"go.opentelemetry.io/otel/attribute"

	"respool/internal/protocol/writer"
	"respool/internal/tracing"
)

// perform carries out all effects but the query and the lanes. A lane's goroutine calls it too, and never with LeasesChanged.
func (p *Projector) perform(ctx context.Context, effects writer.Effects) {
	if effects.LeasesChanged {
		p.followLeases(ctx)
	}
	for i := range effects.Committed {
		p.publish(&effects.Committed[i])
	}
	for _, reply := range effects.Replies {
		p.Bus.Answer(reply.To, reply.Acks)
	}
	p.sendRetries(effects.Retries)
	for _, salvage := range effects.Salvaged {
		p.Log.Error("failing a response", "response", salvage.ID, "error", salvage.Cause)
	}
	// Every query fails while the projector is being stopped, which is nothing to warn of.
	if ctx.Err() == nil {
		for _, warning := range effects.Warnings {
			p.Log.Warn(warning.What, "error", warning.Err)
		}
	}
}

func (p *Projector) sendRetries(retries []writer.Retry) {
	var ids []string
	for _, retry := range retries {
		ids = append(ids, retry.ID)
		if !retry.Yielded {
			p.Log.Info("trying a response again", "response", retry.ID, "attempt", retry.Attempt, "rule", retry.Rule)
		}
	}
	p.Bus.SendRecheck(ids)
}

func (p *Projector) publish(c *writer.Committed) {
	p.metrics.observe(c)
	if c.EventCount > 0 {
		p.Bus.PublishEvents(c.ID, c.Events, c.NextSequence)
	}
	ending := c.Ending
	if ending == nil {
		return
	}
	p.janitor.NoteEnding()
	if ending.Webhook {
		p.sender.Wake()
	}
	p.Log.Info("response ended", "response", c.ID, "status", ending.Status, "rule", string(ending.Rule), "attempts", ending.Attempts)
	tracing.Record(ending.Trace, "project", ending.LoadedAt, c.ID,
		attribute.String("respool.status", string(ending.Status)), attribute.String("respool.rule", string(ending.Rule)))
}
