package schemacheck

import (
	"regexp"
	"regexp/syntax"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternBytes = 1024
	// maxInstructions limits the compiled size of all of a Checker's patterns. A short pattern with counts can be large.
	maxInstructions = 100_000
)

// patterns are the regular expressions of a Checker's schemas.
type patterns struct {
	bySource     map[string]*pattern
	instructions int
	// unsupportedMatch is the result of a pattern that Go cannot run, such as one that looks ahead.
	unsupportedMatch bool
	anyUnsupported   bool
}

type pattern struct {
	owner  *patterns
	source string
	// compiled is nil if the pattern is unsupported.
	compiled     *regexp.Regexp
	instructions int
}

func (p *pattern) String() string { return p.source }

func (p *pattern) MatchString(text string) bool {
	if p.compiled == nil {
		return p.owner.unsupportedMatch
	}
	return p.compiled.MatchString(text)
}

func (ps *patterns) isSpent() bool { return ps.instructions > maxInstructions }

// load compiles every pattern in a schema's document. The library would ask for them in a random
// order, and stop at an error, so the count of instructions would differ from run to run.
func (ps *patterns) load(document any) {
	switch node := document.(type) {
	case []any:
		for _, child := range node {
			ps.load(child)
		}
	case map[string]any:
		if source, ok := node["pattern"].(string); ok {
			ps.add(source)
		}
		byPattern, _ := node["patternProperties"].(map[string]any)
		for source := range byPattern {
			ps.add(source)
		}
		for _, child := range node {
			ps.load(child)
		}
	}
}

func (ps *patterns) add(source string) {
	if ps.bySource[source] != nil || ps.isSpent() {
		return
	}
	if ps.bySource == nil {
		ps.bySource = map[string]*pattern{}
	}
	p := &pattern{owner: ps, source: source}
	ps.bySource[source] = p
	p.compiled, p.instructions = compilePattern(source)
	ps.instructions += p.instructions
	ps.anyUnsupported = ps.anyUnsupported || p.compiled == nil
}

// compilePattern returns nil for a pattern that is unsupported.
func compilePattern(source string) (compiled *regexp.Regexp, instructions int) {
	if len(source) > maxPatternBytes {
		return nil, 0
	}
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, 0
	}
	instructions = instructionsOf(parsed)
	if instructions > maxInstructions {
		return nil, 0
	}
	compiled, _ = regexp.Compile(source) // it was parsed above
	return compiled, instructions
}

// instructionsOf returns about how large a pattern is once its counts are written out.
func instructionsOf(node *syntax.Regexp) int {
	size := 1
	if node.Op == syntax.OpLiteral {
		size = len(node.Rune)
	}
	for _, child := range node.Sub {
		size += instructionsOf(child)
	}
	return size * max(1, node.Min, node.Max)
}

// find is the library's engine for regular expressions. It never fails, so that one pattern cannot make a whole schema unusable.
func (ps *patterns) find(source string) (jsonschema.Regexp, error) {
	if p := ps.bySource[source]; p != nil {
		return p, nil
	}
	return &pattern{owner: ps, source: source}, nil
}
