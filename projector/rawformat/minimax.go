package rawformat

const (
	minimaxStop = "[e~["

	m1Open  = "<tool_calls>"
	m1Close = "</tool_calls>"

	m2SectionOpen  = "<minimax:tool_call>"
	m2SectionClose = "</minimax:tool_call>"
	m2InvokeOpen   = "<invoke name="
)

var (
	m2Invoke = &invokeTags{open: []string{m2InvokeOpen}, mentionable: true, readArguments: m2Parameters.read}

	m2Parameters = &parameterTags{
		keyOpen:    []string{"<parameter name="},
		valueClose: []string{parameterClose},
		callClose:  []string{"</invoke>"},
		readKey:    readNameAttribute,
	}
)

// readMiniMaxCalls reads M1's JSON or M2's tags, whichever the opener belongs to.
func readMiniMaxCalls(p *Parser, opener string) state {
	if opener == m1Open {
		return newEnclosedCalls(p, m1Open, m1Close).first
	}
	return m2Invoke.read(p, opener)
}
