package enginecheck

import (
	"context"
	"encoding/json"

	"respool/events"
)

const (
	// shortOutput is the most tokens that a worker generates again by choice. A longer output is continued, if the engine can.
	shortOutput = 48
	// longBudget leaves room for cuts on the far side of shortOutput.
	longBudget = 96
)

// The two tools. The question is about the tide, so a call of the other shows that tool_choice was obeyed.
const (
	tideTool    = "get_tide"
	weatherTool = "get_weather"
)

// Every value is bounded, so that even a model that has no idea what to write comes to an end.
const (
	portParameters = `{"type":"object","properties":{"port":{"type":"string","enum":["Brest","Oban"]}},` +
		`"required":["port"],"additionalProperties":false}`
	citySchema = `{"type":"object","properties":{"city":{"type":"string","enum":["Paris","Brest"]}},` +
		`"required":["city"],"additionalProperties":false}`
)

// ask returns a prompt of one message, at temperature 0.
func (b *battery) ask(text string) events.Prompt {
	return events.Prompt{
		Request: events.Request{Model: b.model.Name, Temperature: new(0.0), MaxOutputTokens: new(b.config.MaxTokens), ReasoningEffort: b.effort},
		Items:   []events.Item{{Type: events.Message, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: text}}}},
	}
}

func (b *battery) question() events.Prompt {
	return b.ask("What is the capital of France? Answer in one sentence.")
}

// longQuestion asks for code, whose runs of spaces and newlines are what a continuation most easily gets wrong.
func (b *battery) longQuestion() events.Prompt {
	const text = "Write a Python class for a stack of numbers, with the methods push, pop, peek, size, clear and total. Write only code."
	return withBudget(b.ask(text), longBudget)
}

// thoughtQuestion leaves thinking on. An empty effort is the model's default.
func (b *battery) thoughtQuestion(effort string) events.Prompt {
	prompt := withBudget(b.ask("What is 17 times 23?"), shortOutput)
	prompt.Request.ReasoningEffort = effort
	return prompt
}

func (b *battery) toolQuestion() events.Prompt {
	return withTools(b.ask("When is high tide in Brest? Use a tool to find out."))
}

// schemaQuestion does not mention JSON, so only the format can bring it about.
func (b *battery) schemaQuestion() events.Prompt { return withSchema(b.question()) }

// shortIfEndless lowers the budget of a prompt whose answer does not end, as when a model writes whitespace for ever inside JSON.
// Cuts all along such an answer would take long, and show nothing more.
func (b *battery) shortIfEndless(ctx context.Context, prompt events.Prompt) events.Prompt {
	if b.respondOnce(ctx, prompt).status != events.Incomplete {
		return prompt
	}
	short := withBudget(prompt, min(shortOutput, b.config.MaxTokens))
	// A long thought may leave no room for the answer.
	if !b.respondOnce(ctx, short).has(events.Message) {
		return prompt
	}
	return short
}

func withBudget(prompt events.Prompt, tokens int) events.Prompt {
	prompt.Request.MaxOutputTokens = &tokens
	return prompt
}

func withTools(prompt events.Prompt) events.Prompt {
	parameters := json.RawMessage(portParameters)
	prompt.Request.Tools = []events.Tool{
		{Type: events.ToolFunction, Name: tideTool, Description: new("The time of high tide at a port"), Parameters: parameters},
		{Type: events.ToolFunction, Name: weatherTool, Description: new("The weather at a port"), Parameters: parameters},
	}
	return prompt
}

func withSchema(prompt events.Prompt) events.Prompt {
	prompt.Request.Format = events.Format{Type: events.FormatJSONSchema, Name: "city", Schema: json.RawMessage(citySchema), Strict: new(true)}
	return prompt
}
