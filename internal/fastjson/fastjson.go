// Package fastjson is encoding/json for documents that may contain a prompt. It has the same rules,
// and reads a long string several times as fast. From Go 1.27 on, the two are the same code.
//
// A few of its bytes and error messages differ from those of Go 1.26. So it encodes nothing that is stored.
package fastjson

import (
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	json "github.com/go-json-experiment/json/v1"
)

// Unmarshal decodes data into v.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

// Encode is events.JSON: it writes one line without HTML escapes, and is for values whose encoding cannot fail.
func Encode(v any) []byte {
	data, err := jsonv2.Marshal(v, json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
	if err != nil {
		panic(fmt.Sprintf("fastjson: encode %T: %v", v, err))
	}
	return data
}
