package events

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAToolSearchKeepsItsJSON(t *testing.T) {
	const head = `{"type":"tool_search_call","id":"tsc_1","status":"completed","call_id":"c","execution":"client","arguments":`
	const found = `[{"type":"function","name":"tide","description":null,"parameters":{},"strict":null}]`
	for encoded, text := range map[string]string{
		head + `{"query":"tide"}}`: `{"query":"tide"}`,
		head + `"{\"query\":"}`:    `{"query":`,
		`{"type":"tool_search_output","id":"tso_1","call_id":"c","execution":"client","tools":` + found + `}`: found,
	} {
		var item Item
		require.NoError(t, json.Unmarshal([]byte(encoded), &item))
		require.Equal(t, text, item.Text())
		require.Equal(t, encoded, string(JSON(item)))
	}

	const declared = `{"type":"tool_search","execution":"client","description":"Finds tools","parameters":{"type":"object"}}`
	var tool Tool
	require.NoError(t, json.Unmarshal([]byte(declared), &tool))
	require.Equal(t, declared, string(JSON(tool)))
}
