package rawformat

import (
	"slices"
	"strings"
)

// dsmlToken is the special token in each tag of DSML, in which DeepSeek has written its calls since V3.2.
const dsmlToken = "｜DSML｜"

var (
	// The section is "function_calls" in V3.2, "tool_calls" in V4, and "calls" in V4.1.
	dsmlSectionOpen  = dsmlTags("<", "function_calls>", "tool_calls>", "calls>")
	dsmlSectionClose = dsmlTags("</", "function_calls>", "tool_calls>", "calls>")

	dsmlInvoke = &invokeTags{open: dsmlTags("<", "invoke name="), readArguments: dsmlParameters.read}

	dsmlParameters = &parameterTags{
		keyOpen:    dsmlTags("<", "parameter name="),
		valueClose: dsmlTags("</", "parameter>"),
		callClose:  dsmlTags("</", "invoke>"),
		readKey:    readNameAttribute,
	}
)

// dsmlTags returns each tag with and without the space that V4.1 puts after the token.
func dsmlTags(bracket string, names ...string) []string {
	var tags []string
	for _, name := range names {
		tags = append(tags, bracket+dsmlToken+name, bracket+dsmlToken+" "+name)
	}
	return tags
}

// dsmlOpeners ends with the part that all of them share, so that a tag which is cut counts as the start of a call.
func dsmlOpeners() []string {
	return slices.Concat(dsmlSectionOpen, dsmlInvoke.open, []string{"<" + dsmlToken})
}

// readDeepSeekCalls reads DSML or the markers of the versions before it, whichever the opener belongs to.
func readDeepSeekCalls(p *Parser, opener string) state {
	if strings.Contains(opener, dsmlToken) {
		return dsmlInvoke.read(p, opener)
	}
	return deepSeekSection.read(p, opener)
}
