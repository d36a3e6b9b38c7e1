package schemacheck

import (
	"cmp"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// maxNesting is how deep subschemas may apply one another. It also ends a cycle of references.
	maxNesting = 256
	// cheapOperationsPerStep is how many comparisons, or bytes read, count as one step.
	cheapOperationsPerStep = 64
	// stepsPerBoundedNumber is for the exact fractions with which the library compares a number with its bounds.
	stepsPerBoundedNumber = 8
)

func (c *Checker) isSpent() bool { return c.steps > maxSteps }

// prepare visits each subschema that validation could apply to each part of a value, and counts the steps.
// A small schema can take exponential time, and the library can be neither limited nor interrupted.
// The visit skips nothing, so the order of a map cannot change whether the count passes the limit.
func (c *Checker) prepare(schema *jsonschema.Schema, value any, nesting int) {
	if schema == nil || c.isSpent() {
		return
	}
	// The target of a dynamic reference is known only during validation, so its steps cannot be counted.
	if nesting > maxNesting || schema.DynamicRef != nil || schema.RecursiveRef != nil {
		c.steps = maxSteps + 1
		return
	}
	// The library checks "format" under older drafts only. Engines do not enforce it, so it is never checked here.
	schema.Format = nil
	c.steps += 1 + comparisonsOf(schema)/cheapOperationsPerStep
	for _, other := range appliedToSameValue(schema) {
		c.prepare(other, value, nesting+1)
	}
	switch value := value.(type) {
	case float64:
		if cmp.Or(schema.Minimum, schema.Maximum, schema.ExclusiveMinimum, schema.ExclusiveMaximum, schema.MultipleOf) != nil {
			c.steps += stepsPerBoundedNumber
		}
	case string:
		c.countText(schema.Pattern, value)
	case []any:
		c.prepareArray(schema, value, nesting+1)
	case map[string]any:
		c.prepareObject(schema, value, nesting+1)
	}
}

// comparisonsOf returns how many values a subschema lists, which validation may compare one by one.
func comparisonsOf(schema *jsonschema.Schema) int {
	count := len(schema.Required)
	if schema.Enum != nil {
		count += sizeOf(schema.Enum.Values).comparisons
	}
	if schema.Const != nil {
		count += sizeOf(*schema.Const).comparisons
	}
	for _, names := range schema.DependentRequired {
		count += 1 + len(names)
	}
	for _, dependency := range schema.Dependencies {
		names, _ := dependency.([]string)
		count += 1 + len(names)
	}
	return count
}

func appliedToSameValue(schema *jsonschema.Schema) []*jsonschema.Schema {
	single := []*jsonschema.Schema{schema.Ref, schema.Not, schema.If, schema.Then, schema.Else}
	list := slices.Concat(single, schema.AllOf, schema.AnyOf, schema.OneOf)
	list = slices.AppendSeq(list, maps.Values(schema.DependentSchemas))
	for _, dependency := range schema.Dependencies {
		list = append(list, asSchema(dependency))
	}
	return list
}

// asSchema returns nil for a keyword whose value is not one subschema.
func asSchema(keyword any) *jsonschema.Schema {
	schema, _ := keyword.(*jsonschema.Schema)
	return schema
}

func (c *Checker) countText(expression jsonschema.Regexp, text string) {
	operations := len(text) / cheapOperationsPerStep
	if p, ok := expression.(*pattern); ok {
		operations += len(text) * p.instructions
	}
	c.steps += operations / cheapOperationsPerStep
}

func (c *Checker) prepareArray(schema *jsonschema.Schema, array []any, nesting int) {
	c.steps += len(array)
	if schema.UniqueItems {
		size := sizeOf(array)
		c.steps += size.values + size.comparisons/cheapOperationsPerStep
	}
	byPosition, isOlderDraft := schema.Items.([]*jsonschema.Schema)
	if !isOlderDraft {
		byPosition = schema.PrefixItems
	}
	forAll := []*jsonschema.Schema{
		schema.Items2020, asSchema(schema.Items), asSchema(schema.AdditionalItems), schema.Contains, schema.UnevaluatedItems,
	}
	for i, element := range array {
		if i < len(byPosition) {
			c.prepare(byPosition[i], element, nesting)
		}
		for _, other := range forAll {
			c.prepare(other, element, nesting)
		}
	}
}

func (c *Checker) prepareObject(schema *jsonschema.Schema, object map[string]any, nesting int) {
	c.steps += len(object) * (1 + len(schema.PatternProperties))
	for name, member := range object {
		if c.isSpent() {
			return
		}
		c.prepare(schema.PropertyNames, name, nesting)
		c.prepare(schema.UnevaluatedProperties, member, nesting)
		if named, ok := schema.Properties[name]; ok {
			c.prepare(named, member, nesting)
		} else {
			c.prepare(asSchema(schema.AdditionalProperties), member, nesting)
		}
		for expression, other := range schema.PatternProperties {
			c.countText(expression, name)
			c.prepare(other, member, nesting)
		}
	}
}

// A size measures a decoded JSON value.
type size struct {
	values int
	// objects also counts booleans, since either can be a subschema.
	objects int
	depth   int
	// comparisons is the cheap operations that it takes to compare the value with another.
	comparisons int
}

func sizeOf(value any) size {
	total := size{values: 1, comparisons: 1}
	var children []any
	switch value := value.(type) {
	case bool:
		total.objects = 1
	case float64:
		total.comparisons = cheapOperationsPerStep // the library compares numbers as exact fractions
	case string:
		total.comparisons += len(value) / cheapOperationsPerStep
	case []any:
		children = value
	case map[string]any:
		total.objects = 1
		children = slices.Collect(maps.Values(value))
	}
	for _, child := range children {
		part := sizeOf(child)
		total.values += part.values
		total.objects += part.objects
		total.comparisons += part.comparisons
		total.depth = max(total.depth, part.depth+1)
	}
	return total
}
