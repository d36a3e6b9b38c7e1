package gpu

import (
	"strings"

	"respool/events"
	"respool/internal/fastjson"
)

// The roles of a message.
const (
	roleSystem    = "system"
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
)

type message struct {
	Role             string         `json:"role"`
	Content          messageContent `json:"content"`
	ReasoningContent string         `json:"reasoning_content,omitzero"`
	Reasoning        string         `json:"reasoning,omitzero"`
	Calls            []messageCall  `json:"tool_calls,omitzero"`
	CallID           string         `json:"tool_call_id,omitzero"`
}

// messageContent is a plain string unless it has images, since many chat
// templates take nothing else.
type messageContent struct {
	text  string
	parts []contentPart
}

func (c messageContent) MarshalJSON() ([]byte, error) {
	if c.parts != nil {
		return fastjson.Encode(c.parts), nil
	}
	return fastjson.Encode(c.text), nil
}

// joinContents returns the contents as one, with a blank line between two texts.
func joinContents(contents []messageContent) messageContent {
	var (
		texts     []string
		parts     []contentPart
		hasImages bool
	)
	for _, content := range contents {
		if content.parts != nil {
			parts = append(parts, content.parts...)
			hasImages = true
		} else if content.text != "" {
			texts = append(texts, content.text)
			parts = append(parts, contentPart{Type: "text", Text: &content.text})
		}
	}
	if hasImages {
		return messageContent{parts: parts}
	}
	return messageContent{text: strings.Join(texts, "\n\n")}
}

type contentPart struct {
	Type  string    `json:"type"`
	Text  *string   `json:"text,omitzero"`
	Image *imageURL `json:"image_url,omitzero"`
}

type imageURL struct {
	URL    string `json:"url"`
	Detail string `json:"detail,omitzero"`
}

type messageCall struct {
	ID       string         `json:"id"`
	Type     string         `json:"type"`
	Function calledFunction `json:"function"`
}

type calledFunction struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// isInstruction reports whether an item is a system or developer message.
func isInstruction(item events.Item) bool {
	return item.Role == events.System || item.Role == events.Developer
}

func isImage(part events.Part) bool { return part.Type == events.InputImage }

func convertParts(parts []events.Part) []contentPart {
	var converted []contentPart
	for _, part := range parts {
		if !isImage(part) {
			converted = append(converted, contentPart{Type: "text", Text: new(part.Words())})
			continue
		}
		image := &imageURL{URL: part.ImageURL}
		if part.Detail == "low" || part.Detail == "high" {
			image.Detail = part.Detail
		}
		converted = append(converted, contentPart{Type: "image_url", Image: image})
	}
	return converted
}
