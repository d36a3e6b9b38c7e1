package enginecheck

import (
	"context"
	"encoding/json"
	"slices"

	"respool/events"
)

func (b *battery) checkSchema(ctx context.Context) Result {
	return judgeSchema(b.respondOnce(ctx, b.schemaQuestion()))
}

func judgeSchema(r *reply) Result {
	if result, ok := r.notCompleted(); ok {
		return result
	}
	if !fitsCitySchema(r.answer()) {
		return fails("completed with %s, which breaks the strict schema", quote(r.answer()))
	}
	return holds("%s fits the schema", quote(r.answer()))
}

func (b *battery) checkObject(ctx context.Context) Result {
	prompt := b.ask("Name the capital of France, in JSON.")
	prompt.Request.Format = events.Format{Type: events.FormatJSONObject}
	r := b.respond(ctx, prompt)
	if result, ok := r.notCompleted(); ok {
		return result
	}
	if !isObject(r.answer()) {
		return fails("completed with %s, which is not a JSON object", quote(r.answer()))
	}
	return holds("%s is an object", quote(r.answer()))
}

// checkSchemaWithTools sends what an agent with a typed result sends: the model must be able to call, and an answer must fit.
func (b *battery) checkSchemaWithTools(ctx context.Context) Result {
	r := b.respond(ctx, withSchema(b.toolQuestion()))
	if r.status == events.Completed && r.has(events.FunctionCall) {
		return holds("the model can still make %s", describe(r.calls()[0]))
	}
	result := judgeSchema(r)
	if result.Outcome == Holds && b.respondOnce(ctx, b.toolQuestion()).has(events.FunctionCall) {
		return limited("the answer fits the schema, but the model no longer calls the tool that it calls without one")
	}
	return result
}

// fitsCitySchema is written out, so that it shares no mistake with the validator that it checks.
func fitsCitySchema(text string) bool {
	var fields map[string]string
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		return false
	}
	return len(fields) == 1 && slices.Contains([]string{"Paris", "Brest"}, fields["city"])
}
