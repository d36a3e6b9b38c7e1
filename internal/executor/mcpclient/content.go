package mcpclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// maxBlocks bounds the blocks of one result, since the note for a block may be far longer than the block.
const maxBlocks = 100_000

// blocks are the content of a result, as text.
type blocks struct {
	// lines has one for each block.
	lines []string
	// hasText says that a text block is not empty.
	hasText bool
}

// UnmarshalJSON reads one block at a time.
func (b *blocks) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || (first != nil && first != json.Delim('[')) {
		return errors.New("its content is not a list")
	}
	for decoder.More() {
		if len(b.lines) == maxBlocks {
			return fmt.Errorf("its content has more than %d blocks", maxBlocks)
		}
		var next block
		if err := decoder.Decode(&next); err != nil {
			return err
		}
		b.lines = append(b.lines, next.text())
		b.hasText = b.hasText || (next.Type == "text" && next.Text != "")
	}
	return nil
}

// A block has the fields of every type of content, but for their binary data.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	MIMEType string `json:"mimeType"`
	// URI and Name are a link's.
	URI      string `json:"uri"`
	Name     string `json:"name"`
	Resource struct {
		URI      string  `json:"uri"`
		MIMEType string  `json:"mimeType"`
		Text     *string `json:"text"`
	} `json:"resource"`
}

func (b *block) text() string {
	switch b.Type {
	case "text":
		return b.Text
	case "image", "audio":
		return note("Left out:", b.Type, b.MIMEType)
	case "resource_link":
		return note("Link:", b.Name, b.URI)
	case "resource":
		if b.Resource.Text != nil {
			return *b.Resource.Text
		}
		return note("Left out: binary resource", b.Resource.URI, b.Resource.MIMEType)
	default:
		return note("Left out: content of the unknown type", b.Type)
	}
}

func note(words ...string) string {
	var text strings.Builder
	for _, word := range words {
		if word != "" {
			text.WriteString(" " + word)
		}
	}
	return "[" + text.String()[1:] + "]"
}
