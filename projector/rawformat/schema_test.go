package rawformat_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/projector/rawformat"
)

// typedValue returns the JSON that qwen3-coder makes of the parameter v.
func typedValue(t *testing.T, parameters, text string) string {
	o := rawformat.Options{Tools: []rawformat.Tool{{Name: "f", Parameters: json.RawMessage(parameters)}}, Repair: true}
	call := "<tool_call>\n<function=f>\n<parameter=v>\n" + text + "\n</parameter>\n</function>\n</tool_call>"
	checkAnyText(t, "qwen3-coder", o, call, 1)
	arguments := callArguments(parse(t, "qwen3-coder", o, call))
	require.Len(t, arguments, 1)
	var got struct{ V json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(arguments[0]), &got))
	return string(got.V)
}

func TestSchemaTypesAValue(t *testing.T) {
	for _, c := range []struct{ schema, text, want string }{
		{`{"type":"string"}`, "00731", `"00731"`},
		{`{"type":"string"}`, "null", `"null"`},
		{`{"type":"string"}`, "\n  a\t\n", `"\n  a\t\n"`},
		{`{"type":"integer"}`, " -3 ", `-3`},
		{`{"type":"integer"}`, "123456789012345678901234567890", `123456789012345678901234567890`},
		{`{"type":"integer"}`, "3.0", `3.0`},
		{`{"type":"integer"}`, "1.5e1", `1.5e1`},
		{`{"type":"integer"}`, "100e-2", `100e-2`},
		{`{"type":"integer"}`, "1e-1", `"1e-1"`},
		{`{"type":"integer"}`, "3.5", `"3.5"`},
		{`{"type":"integer"}`, "007", `"007"`},
		{`{"type":"integer"}`, "null", `"null"`},
		{`{"type":"integer"}`, "", `""`},
		{`{"type":"number"}`, "0.10", `0.10`},
		{`{"type":"number"}`, "NaN", `"NaN"`},
		{`{"type":"boolean"}`, "True", `true`},
		{`{"type":"boolean"}`, "yes", `"yes"`},
		{`{"type":"boolean"}`, "fals", `"fals"`},
		{`{"type":"array"}`, `[1, "a"]`, `[1, "a"]`},
		{`{"type":"array"}`, `['a', None]`, `["a", null]`},
		{`{"type":"array"}`, `['a'] or so`, `"['a'] or so"`},
		{`{"type":["array","string"]}`, `['a']`, `"['a']"`},
		{`{"type":"string"}`, `'a'`, `"'a'"`},
		{`{"type":"array"}`, `{}`, `"{}"`},
		{`{"properties":{}}`, `{"a": 1}`, `{"a": 1}`},
		{`{"items":{}}`, `[]`, `[]`},
		{`{"type":["integer","null"]}`, "None", `null`},
		{`{"type":["string","null"]}`, "None", `"None"`},
		{`{"type":["string","null"]}`, "null", `null`},
		{`{"type":"string","nullable":true}`, "null", `null`},
		{`{"anyOf":[{"type":"string"},{"type":"integer"}]}`, "3", `3`},
		{`{"oneOf":[true,{"type":"boolean"}]}`, "false", `false`},
		{`{"enum":[1,"2"]}`, "1", `1`},
		{`{"enum":[1,"2"]}`, "2", `"2"`},
		{`{"const":true}`, "true", `true`},
		{`{"$ref":"#/$defs/a~1b"}`, "3", `3`},
		{`{"allOf":[{"$ref":"#/definitions/loop"}]}`, "true", `true`},
		{`{"$ref":"#/properties/w"}`, "1.5", `1.5`},
		{`{"$ref":"#"}`, "{}", `{}`},
		{`{"$ref":"#/$defs/missing"}`, "3", `"3"`},
		{`{"$ref":"other.json#/$defs/a~1b"}`, "3", `"3"`},
		{`{}`, "3", `"3"`},
		{`true`, "3", `"3"`},
		{`null`, "3", `"3"`},
	} {
		parameters := `{"properties": {"v": ` + c.schema + `, "w": {"type": "number"}}, "additionalProperties": false,
			"$defs": {"a/b": {"type": "integer"}},
			"definitions": {"loop": {"anyOf": [{"$ref": "#/definitions/loop"}, {"type": "boolean"}]}}}`
		require.Equal(t, c.want, typedValue(t, parameters, c.text), "%q under %s", c.text, c.schema)
	}
}

func TestSchemaFindsTheParameter(t *testing.T) {
	for parameters, want := range map[string]string{
		`{"$ref":"#/$defs/a","$defs":{"a":{"properties":{"v":{"type":"integer"}}}}}`: `3`,
		`{"additionalProperties":{"type":"integer"}}`:                                `3`,
		`{"properties":{"other":{"type":"integer"}}}`:                                `"3"`,
		`not a schema`: `"3"`,
		``:             `"3"`,
	} {
		require.Equal(t, want, typedValue(t, parameters, "3"), parameters)
	}
}
