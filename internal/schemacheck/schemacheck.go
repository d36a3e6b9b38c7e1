// Package schemacheck checks what a model wrote against a JSON Schema that a client sent.
//
// It serves the fold, so it does no I/O, and the same input always has the same result.
// Its limits therefore count work and not time. They are part of fold version 2.
package schemacheck

import (
	"encoding/json"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A Result is what a check found.
type Result int

const (
	// Valid is JSON that follows its schema.
	Valid Result = iota
	// Invalid is text that is not JSON, or that breaks its schema.
	Invalid
	// Unchecked is JSON whose schema cannot be used, or whose check would pass a limit.
	Unchecked
)

const (
	maxSchemaBytes = 256 << 10
	maxTextBytes   = 1 << 20
	// maxSchemaObjects is low because the library's time to compile grows with the square of the subschemas.
	maxSchemaObjects = 2000
	maxSchemaDepth   = 64
	// maxSteps is for all the checks of one Checker. A step is about one subschema applied to one value.
	maxSteps = 200_000
	// stepsPerSchemaObject is what compiling costs.
	stepsPerSchemaObject = 50
)

// A Checker makes all the checks of one response, which share one limit of work. The zero value is ready.
type Checker struct {
	steps    int
	patterns patterns
	// compiled has each schema by its source. A schema that cannot be used is nil.
	compiled map[string]*jsonschema.Schema
}

// Check checks text against a schema.
func (c *Checker) Check(source json.RawMessage, text string) Result {
	if !json.Valid([]byte(text)) {
		return Invalid
	}
	if len(text) > maxTextBytes {
		return Unchecked
	}
	// Numbers become float64, because the library's exact arithmetic on one such as 1e999999 is slow.
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return Unchecked
	}
	schema := c.schemaOf(source)
	if schema == nil {
		return Unchecked
	}
	c.prepare(schema, value, 0)
	if c.isSpent() {
		return Unchecked
	}
	return c.validate(schema, value)
}

// validate allows for patterns that Go cannot run, by trying with all of them matching and with none.
func (c *Checker) validate(schema *jsonschema.Schema, value any) Result {
	c.patterns.unsupportedMatch = true
	validIfMatched := schema.Validate(value) == nil
	validIfUnmatched := validIfMatched
	if c.patterns.anyUnsupported {
		c.patterns.unsupportedMatch = false
		validIfUnmatched = schema.Validate(value) == nil
	}
	switch {
	case validIfMatched != validIfUnmatched:
		return Unchecked
	case validIfMatched:
		return Valid
	}
	return Invalid
}

func (c *Checker) schemaOf(source json.RawMessage) *jsonschema.Schema {
	if schema, known := c.compiled[string(source)]; known {
		return schema
	}
	if c.compiled == nil {
		c.compiled = map[string]*jsonschema.Schema{}
	}
	schema := c.compile(source)
	c.compiled[string(source)] = schema
	return schema
}

// compile returns nil for a schema that cannot be used.
func (c *Checker) compile(source json.RawMessage) *jsonschema.Schema {
	var document any
	if len(source) > maxSchemaBytes || json.Unmarshal(source, &document) != nil {
		return nil
	}
	size := sizeOf(document)
	if size.objects > maxSchemaObjects || size.depth > maxSchemaDepth {
		return nil
	}
	c.steps += size.values + size.objects*stepsPerSchemaObject
	c.patterns.load(document)
	if c.isSpent() || c.patterns.isSpent() {
		return nil
	}

	const location = "respool:///schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	// This loader knows no scheme, so a $ref can read neither a file nor a URL.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(c.patterns.find)
	if err := compiler.AddResource(location, document); err != nil {
		return nil
	}
	schema, err := compiler.Compile(location)
	if err != nil {
		return nil
	}
	return schema
}
