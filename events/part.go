package events

import (
	"encoding/base64"
	"fmt"
	"strings"

	"respool/internal/fastjson"
)

// PartType tells the kinds of content apart.
type PartType string

// The kinds of content.
const (
	InputText     PartType = "input_text"
	InputImage    PartType = "input_image"
	InputFile     PartType = "input_file"
	OutputText    PartType = "output_text"
	Refusal       PartType = "refusal"
	ReasoningText PartType = "reasoning_text"
	SummaryText   PartType = "summary_text"
)

// A Part is one piece of an item's content. Text is also a refusal's message, or a file's content.
type Part struct {
	Type                PartType
	Text                string
	ImageURL            string
	Detail              string
	Filename, MediaType string
	Logprobs            []Logprob
}

// Words is the part's text as the model is to read it.
func (p Part) Words() string {
	if p.Type != InputFile {
		return p.Text
	}
	return fmt.Sprintf("<file name=%q>\n%s\n</file>", p.Filename, strings.TrimSuffix(p.Text, "\n"))
}

const base64Mark = ";base64,"

type partJSON struct {
	Type        PartType   `json:"type"`
	Text        *string    `json:"text,omitzero"`
	Refusal     *string    `json:"refusal,omitzero"`
	ImageURL    string     `json:"image_url,omitzero"`
	Detail      string     `json:"detail,omitzero"`
	Filename    string     `json:"filename,omitzero"`
	FileData    string     `json:"file_data,omitzero"`
	Annotations []struct{} `json:"annotations,omitzero"`
	Logprobs    []Logprob  `json:"logprobs,omitzero"`
}

// MarshalJSON writes the fields that the part's type requires.
func (p Part) MarshalJSON() ([]byte, error) { return JSON(p.json()), nil }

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
	case InputFile:
		out.Filename = p.Filename
		out.FileData = "data:" + p.MediaType + base64Mark + base64.StdEncoding.EncodeToString([]byte(p.Text))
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
	if err := fastjson.Unmarshal(data, &in); err != nil {
		return err
	}
	p.Type, p.ImageURL, p.Detail, p.Logprobs = in.Type, in.ImageURL, in.Detail, in.Logprobs
	if p.Type != InputFile {
		return nil
	}
	mediaType, encoded, _ := strings.Cut(strings.TrimPrefix(in.FileData, "data:"), base64Mark)
	text, err := base64.StdEncoding.DecodeString(encoded)
	p.Filename, p.MediaType, p.Text = in.Filename, mediaType, string(text)
	return err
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
