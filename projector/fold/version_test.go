package fold

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
	"respool/projector/rawformat"
)

// A field that is added to package events changes no stored log, and so breaks
// no golden file. This test is what tells its author that streams lack it.
func TestTheNewestVersionWritesEveryField(t *testing.T) {
	rules, err := foldversion.RulesOf(Newest)
	require.NoError(t, err)
	var p events.Payload
	fill(reflect.ValueOf(&p).Elem(), 0)
	// Only input items have these fields, and the fold makes none.
	for _, item := range []*events.Item{p.Item, &p.Response.Output[0]} {
		item.Tools, item.Output, item.Author, item.Recipient = nil, nil, "", ""
		item.MCP = nil // these have shapes of their own, as below
	}
	p.Response.Tools[0].MCPServer, p.Response.Tools[0].Tools[0].MCPServer = nil, nil
	require.Equal(t, string(p.Event().Data), string(rules.JSON.Event(&p).Data),
		"add the field to internal/eventjson, behind a switch of a new fold version (docs/contributing.md)")
}

func TestTheNewestVersionWritesEveryFieldOfHostedTools(t *testing.T) {
	rules, err := foldversion.RulesOf(Newest)
	require.NoError(t, err)
	var (
		details events.MCPDetails
		server  events.MCPServer
	)
	fill(reflect.ValueOf(&details).Elem(), 0)
	fill(reflect.ValueOf(&server).Elem(), 0)
	response := events.Response{Tools: []events.Tool{{Type: events.ToolMCP, MCPServer: &server}}}
	for _, kind := range []events.ItemType{events.MCPList, events.MCPCall, events.MCPApprovalRequest} {
		item := events.Item{Type: kind, ID: "x", Status: "x", Name: "x", Arguments: "x", Output: &events.CallOutput{Text: "x"}, MCP: &details}
		response.Output = append(response.Output, item)
	}
	require.JSONEq(t, string(events.JSON(response)), string(rules.JSON.Response(&response)))
}

// fill sets every field that it can reach to a value other than zero.
func fill(v reflect.Value, depth int) {
	const deepest = 8 // a tool can contain tools
	switch kind := v.Kind(); {
	case depth > deepest:
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		v.SetBytes([]byte("{}"))
	case kind == reflect.String:
		v.SetString("x")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanFloat():
		v.SetFloat(1)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth+1)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), depth+1)
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), depth+1)
		}
	}
}

func TestTheNewestVersionHasEveryRawFormat(t *testing.T) {
	rules, err := foldversion.RulesOf(Newest)
	require.NoError(t, err)
	require.Equal(t, rawformat.Names(), rules.RawFormats, "add the format to a new fold version (docs/contributing.md)")
}

func TestAnUnknownVersionIsRefused(t *testing.T) {
	_, err := NewVersion(Newest+1, testID, 100, &events.Request{})
	require.ErrorIs(t, err, foldversion.ErrUnknown)
	_, err = SalvageVersion(Newest+1, testID, 100, &events.Request{}, nil, 1)
	require.ErrorIs(t, err, foldversion.ErrUnknown)
}
