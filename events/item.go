package events

import (
	"encoding/json"
	"strings"
)

// Status is the state of a response or of an item.
type Status string

// An item is only ever in progress, completed or incomplete.
const (
	Queued     Status = "queued"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
	Incomplete Status = "incomplete"
	Cancelled  Status = "cancelled"
	Failed     Status = "failed"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s != Queued && s != InProgress }

// ItemType tells the kinds of item apart.
type ItemType string

// The kinds of item. Outputs and references occur only in input.
const (
	Message            ItemType = "message"
	Reasoning          ItemType = "reasoning"
	FunctionCall       ItemType = "function_call"
	FunctionCallOutput ItemType = "function_call_output"
	ItemReference      ItemType = "item_reference"
)

// Role is the author of a message.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	System    Role = "system"
	Developer Role = "developer"
)

// An Item is one element of a response's input or output.
type Item struct {
	Type    ItemType `json:"type"`
	ID      string   `json:"id"`
	Status  Status   `json:"status,omitzero"`
	Role    Role     `json:"role,omitzero"`
	Content []Part   `json:"content,omitzero"`
	Summary []Part   `json:"summary,omitzero"`

	CallID    string      `json:"call_id,omitzero"`
	Name      string      `json:"name,omitzero"`
	Arguments string      `json:"arguments,omitzero"`
	Output    *CallOutput `json:"output,omitzero"`
}

// MarshalJSON keeps a call's name and arguments even when they are empty.
func (i Item) MarshalJSON() ([]byte, error) { return i.encode(), nil }

func (i Item) encode() []byte {
	out := struct {
		Type      ItemType    `json:"type"`
		ID        string      `json:"id"`
		Status    Status      `json:"status,omitzero"`
		Role      Role        `json:"role,omitzero"`
		Content   []partJSON  `json:"content,omitzero"`
		Summary   []partJSON  `json:"summary,omitzero"`
		CallID    string      `json:"call_id,omitzero"`
		Name      *string     `json:"name,omitzero"`
		Arguments *string     `json:"arguments,omitzero"`
		Output    *CallOutput `json:"output,omitzero"`
	}{i.Type, i.ID, i.Status, i.Role, partsJSON(i.Content), partsJSON(i.Summary), i.CallID, nil, nil, i.Output}
	if i.Type == FunctionCall {
		out.Name, out.Arguments = &i.Name, &i.Arguments
	}
	return marshal(&out)
}

// FromAssistant reports whether the model is the item's author.
func (i Item) FromAssistant() bool {
	return i.Role == Assistant || i.Type == Reasoning || i.Type == FunctionCall
}

// Continuable reports whether the item is text of the model's own, which an
// engine could go on with.
func (i Item) Continuable() bool { return i.Role == Assistant || i.Type == Reasoning }

// Text is what the item says: its text, its thought or its arguments.
func (i Item) Text() string {
	switch {
	case i.Type == FunctionCall:
		return i.Arguments
	case i.Output != nil && i.Output.Parts == nil:
		return i.Output.Text
	case i.Type == Reasoning && len(i.Content) == 0:
		return joinText(i.Summary, "\n\n")
	case i.FromAssistant():
		return joinText(i.Content, "")
	}
	return joinText(i.Parts(), "\n")
}

// Parts is the content of a message, or of a call's output if it has parts.
func (i Item) Parts() []Part {
	if i.Output != nil {
		return i.Output.Parts
	}
	return i.Content
}

func joinText(parts []Part, separator string) string {
	texts := make([]string, 0, len(parts))
	for _, part := range parts {
		if part.Type != InputImage {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, separator)
}

// A CallOutput is a function's result: Parts unless that is nil, else Text.
type CallOutput struct {
	Text  string
	Parts []Part
}

// MarshalJSON writes a string or a list, as the caller did.
func (o CallOutput) MarshalJSON() ([]byte, error) {
	if o.Parts != nil {
		return JSON(o.Parts), nil
	}
	return JSON(o.Text), nil
}

// UnmarshalJSON reads a string or a list.
func (o *CallOutput) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &o.Parts)
	}
	return json.Unmarshal(data, &o.Text)
}

// PartType tells the kinds of content apart.
type PartType string

// The kinds of content.
const (
	InputText     PartType = "input_text"
	InputImage    PartType = "input_image"
	OutputText    PartType = "output_text"
	Refusal       PartType = "refusal"
	ReasoningText PartType = "reasoning_text"
	SummaryText   PartType = "summary_text"
)

// A Part is one piece of an item's content. Text holds a refusal's words too.
type Part struct {
	Type     PartType
	Text     string
	ImageURL string
	Detail   string
	Logprobs []Logprob
}

type partJSON struct {
	Type        PartType   `json:"type"`
	Text        *string    `json:"text,omitzero"`
	Refusal     *string    `json:"refusal,omitzero"`
	ImageURL    string     `json:"image_url,omitzero"`
	Detail      string     `json:"detail,omitzero"`
	Annotations []struct{} `json:"annotations,omitzero"`
	Logprobs    []Logprob  `json:"logprobs,omitzero"`
}

// MarshalJSON writes the fields that the part's type requires.
func (p Part) MarshalJSON() ([]byte, error) { return marshal(p.json()), nil }

func partsJSON(parts []Part) []partJSON {
	if parts == nil {
		return nil
	}
	out := make([]partJSON, len(parts))
	for i := range parts {
		out[i] = parts[i].json()
	}
	return out
}

func (p *Part) json() partJSON {
	out := partJSON{Type: p.Type}
	switch p.Type {
	case InputImage:
		out.ImageURL, out.Detail = p.ImageURL, p.Detail
	case Refusal:
		out.Refusal = &p.Text
	case OutputText:
		out.Text, out.Annotations, out.Logprobs = &p.Text, []struct{}{}, orEmpty(p.Logprobs)
	default:
		out.Text = &p.Text
	}
	return out
}

// UnmarshalJSON reverses MarshalJSON.
func (p *Part) UnmarshalJSON(data []byte) error {
	*p = Part{}
	in := partJSON{Text: &p.Text, Refusal: &p.Text}
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	p.Type, p.ImageURL, p.Detail, p.Logprobs = in.Type, in.ImageURL, in.Detail, in.Logprobs
	return nil
}

// A TokenLogprob is one token with its log probability.
type TokenLogprob struct {
	Token   string  `json:"token"`
	Logprob float64 `json:"logprob"`
	Bytes   []int   `json:"bytes"`
}

// A Logprob is a generated token with its likeliest alternatives.
type Logprob struct {
	TokenLogprob
	Top []TokenLogprob `json:"top_logprobs"`
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
