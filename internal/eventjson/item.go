package eventjson

import (
	"encoding/json"

	"respool/events"
)

type itemJSON struct {
	Type      events.ItemType `json:"type"`
	ID        string          `json:"id"`
	Status    events.Status   `json:"status,omitzero"`
	Role      events.Role     `json:"role,omitzero"`
	Phase     string          `json:"phase,omitzero"`
	Content   []partJSON      `json:"content,omitzero"`
	Summary   []partJSON      `json:"summary,omitzero"`
	Encrypted string          `json:"encrypted_content,omitzero"`
	CallID    string          `json:"call_id,omitzero"`
	Namespace string          `json:"namespace,omitzero"`
	Execution string          `json:"execution,omitzero"`
	// Name and Input are pointers so that a call has them even when they are empty.
	Name *string `json:"name,omitzero"`
	// Arguments is encoded already, because a function's are a string and a tool search's an object.
	Arguments json.RawMessage `json:"arguments,omitzero"`
	Input     *string         `json:"input,omitzero"`
	// mcpItemJSON is nil for all but the items of hosted MCP tools.
	*mcpItemJSON
}

func (l Layout) item(item events.Item) itemJSON {
	if item.MCP != nil { // the fold makes one only in a version that runs tools
		return l.mcpItem(item)
	}
	out := itemJSON{
		Type:      item.Type,
		ID:        item.ID,
		Status:    item.Status,
		Role:      item.Role,
		Phase:     item.Phase,
		Content:   convert(item.Content, l.part),
		Summary:   convert(item.Summary, l.part),
		Encrypted: l.standIn(item.Encrypted),
		CallID:    item.CallID,
		Namespace: item.Namespace,
	}
	switch item.Type {
	case events.FunctionCall:
		out.Name, out.Arguments = new(item.Name), events.JSON(l.standIn(item.Arguments))
	case events.CustomCall:
		out.Name, out.Input = new(item.Name), new(l.standIn(item.Input))
	case events.ToolSearchCall: // the fold makes one only under Layout.ToolSearch
		out.Execution, out.Arguments = events.ExecutionClient, item.SearchArguments()
	}
	return out
}

type partJSON struct {
	Type        events.PartType `json:"type"`
	Text        *string         `json:"text,omitzero"`
	Refusal     *string         `json:"refusal,omitzero"`
	Annotations []struct{}      `json:"annotations,omitzero"`
	Logprobs    []logprobJSON   `json:"logprobs,omitzero"`
}

func (l Layout) part(part events.Part) partJSON {
	out := partJSON{Type: part.Type}
	if part.Type == events.Refusal {
		out.Refusal = new(l.standIn(part.Text))
	} else {
		out.Text = new(l.standIn(part.Text))
	}
	if part.Type == events.OutputText {
		// The specification requires both lists, even when they are empty.
		out.Annotations = []struct{}{}
		out.Logprobs = []logprobJSON{}
		if part.Logprobs != nil {
			out.Logprobs = convert(part.Logprobs, l.logprob)
		}
	}
	return out
}

type tokenJSON struct {
	Token   string  `json:"token"`
	Logprob float64 `json:"logprob"`
	Bytes   []int   `json:"bytes"`
}

type logprobJSON struct {
	tokenJSON
	Top []tokenJSON `json:"top_logprobs"`
}

func (l Layout) logprob(logprob events.Logprob) logprobJSON {
	return logprobJSON{tokenJSON: l.token(logprob.TokenLogprob), Top: convert(logprob.Top, l.token)}
}

func (Layout) token(token events.TokenLogprob) tokenJSON {
	return tokenJSON{Token: token.Token, Logprob: token.Logprob, Bytes: token.Bytes}
}
