package fastjson_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/fastjson"
)

type document struct {
	Text   string            `json:"text"`
	Number *int              `json:"number,omitzero"`
	List   []string          `json:"list"`
	Map    map[string]string `json:"map,omitempty"`
	Raw    json.RawMessage   `json:"raw,omitzero"`
}

func FuzzItAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"text":"<a> \u2028 \ud83d\ude00 \u0000","number":1,"list":[],"map":{"b":"","a":""},"raw": [1, {}]}`,
		`{"TEXT":"any case","text":"the last wins","unknown":1}`,
		"{\"text\":\"\xff half of a pair \\ud83d\"}",
		`{"text":null,"raw":null}`, `{"number":1.5}`, `{"list":"a"}`, `{"text":"a"} more`, `{"text":`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got document
		if json.Unmarshal(data, &want) != nil {
			require.Error(t, fastjson.Unmarshal(data, &got))
			return
		}
		require.NoError(t, fastjson.Unmarshal(data, &got))
		require.Equal(t, want, got)
		require.Equal(t, string(events.JSON(want)), string(fastjson.Encode(got)))
	})
}
