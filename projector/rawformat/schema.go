package rawformat

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// jsonTypes is a set of JSON Schema types.
type jsonTypes uint8

const (
	typeString jsonTypes = 1 << iota
	typeInteger
	typeNumber
	typeBoolean
	typeNull
	typeArray
	typeObject

	typesOtherThanString = typeInteger | typeNumber | typeBoolean | typeNull | typeArray | typeObject
)

func typeNamed(name string) jsonTypes {
	// In the order of the constants.
	names := []string{"string", "integer", "number", "boolean", "null", "array", "object"}
	if i := slices.Index(names, strings.ToLower(name)); i >= 0 {
		return 1 << i
	}
	return 0
}

// typeStartedBy returns the types, strings aside, whose values can begin with b.
func typeStartedBy(b byte) jsonTypes {
	switch b {
	case '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
		return typeInteger | typeNumber
	case 't', 'T', 'f', 'F':
		return typeBoolean
	case 'n', 'N':
		return typeNull
	case '[':
		return typeArray
	case '{':
		return typeObject
	}
	return 0
}

// accepted is what a parameter's schema allows. With no types, it is a string.
type accepted struct {
	types jsonTypes
	// strings are the string members of its enums, whatever else they resemble.
	strings []string
	// schemas are the ones that these come from, which describe the value's own members.
	schemas []*schema
}

// parameters is what a tool's schema says about its arguments.
type parameters struct {
	// root is the tool's whole schema, to which references lead.
	root     *schema
	names    []string
	declared map[string]accepted
	others   accepted
}

func (p *parameters) of(name string) accepted {
	if a, ok := p.declared[name]; ok {
		return a
	}
	return p.others
}

// toolset is the offered tools by name.
type toolset map[string]*offeredTool

type offeredTool struct {
	schema json.RawMessage
	// parsed is filled on first use, since most tools are never called.
	parsed *parameters
}

func newToolset(tools []Tool) toolset {
	set := make(toolset, len(tools))
	for _, t := range tools {
		set[t.Name] = &offeredTool{schema: t.Parameters}
	}
	return set
}

func (s toolset) offers(name string) bool { return s[name] != nil }

func (s toolset) parameters(name string) *parameters {
	t := s[name]
	if t == nil {
		return &parameters{}
	}
	if t.parsed == nil {
		t.parsed = parseParameters(t.schema)
	}
	return t.parsed
}

// schema is the part of JSON Schema that bears on a value's type.
type schema struct {
	Type                 json.RawMessage    `json:"type"`
	Nullable             bool               `json:"nullable"`
	Enum                 []json.RawMessage  `json:"enum"`
	Const                json.RawMessage    `json:"const"`
	Items                json.RawMessage    `json:"items"`
	Properties           map[string]*schema `json:"properties"`
	AdditionalProperties *schema            `json:"additionalProperties"`
	AnyOf                []*schema          `json:"anyOf"`
	OneOf                []*schema          `json:"oneOf"`
	AllOf                []*schema          `json:"allOf"`
	Ref                  string             `json:"$ref"`
	Defs                 map[string]*schema `json:"$defs"`
	Definitions          map[string]*schema `json:"definitions"`
}

func parseParameters(raw json.RawMessage) *parameters {
	root := new(schema)
	// Decoding carries on past a part of the wrong shape, such as a boolean
	// schema, and values that the rest says nothing about stay strings.
	_ = json.Unmarshal(raw, root)
	var whole accepted
	root.walk(root, map[*schema]bool{}, whole.add)
	return whole.members(root)
}

// members returns what the value's schemas say about its members, if it is an object.
func (a *accepted) members(root *schema) *parameters {
	p := &parameters{root: root, declared: map[string]accepted{}}
	for _, object := range a.schemas {
		for name, property := range object.Properties {
			member := p.declared[name]
			property.walk(root, map[*schema]bool{}, member.add)
			p.declared[name] = member
		}
		object.AdditionalProperties.walk(root, map[*schema]bool{}, p.others.add)
	}
	p.names = slices.Sorted(maps.Keys(p.declared))
	return p
}

// items returns what the value's schemas say about its items, if it is a list.
func (a *accepted) items(root *schema) accepted {
	var items accepted
	for _, list := range a.schemas {
		item := new(schema)
		_ = json.Unmarshal(list.Items, item) // an absent or odd schema says nothing
		item.walk(root, map[*schema]bool{}, items.add)
	}
	return items
}

// walk visits s and each schema that it combines or refers to, once.
func (s *schema) walk(root *schema, seen map[*schema]bool, visit func(*schema)) {
	if s == nil || seen[s] {
		return
	}
	seen[s] = true
	visit(s)
	for _, part := range slices.Concat(s.AnyOf, s.OneOf, s.AllOf) {
		part.walk(root, seen, visit)
	}
	root.resolve(s.Ref).walk(root, seen, visit)
}

// resolve follows a local reference through definitions and properties.
func (s *schema) resolve(ref string) *schema {
	path := strings.Split(ref, "/")
	if path[0] != "#" || len(path)%2 == 0 {
		return nil
	}
	for step := range slices.Chunk(path[1:], 2) {
		if s == nil {
			return nil
		}
		name := strings.ReplaceAll(strings.ReplaceAll(step[1], "~1", "/"), "~0", "~")
		switch step[0] {
		case "$defs":
			s = s.Defs[name]
		case "definitions":
			s = s.Definitions[name]
		case "properties":
			s = s.Properties[name]
		default:
			return nil
		}
	}
	return s
}

func (a *accepted) add(s *schema) {
	a.schemas = append(a.schemas, s)
	var name string
	var names []string
	switch {
	case json.Unmarshal(s.Type, &name) == nil:
		a.types |= typeNamed(name)
	case json.Unmarshal(s.Type, &names) == nil:
		for _, name := range names {
			a.types |= typeNamed(name)
		}
	case s.Properties != nil:
		a.types |= typeObject
	case s.Items != nil:
		a.types |= typeArray
	}
	if s.Nullable {
		a.types |= typeNull
	}
	for _, member := range append(slices.Clip(s.Enum), s.Const) {
		if len(member) == 0 {
			continue
		}
		a.types |= typeStartedBy(member[0])
		if member[0] == '"' && json.Unmarshal(member, &name) == nil {
			a.types |= typeString
			a.strings = append(a.strings, name)
		}
	}
}
