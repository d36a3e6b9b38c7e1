package rawformat_test

import (
	"fmt"
	"strings"

	"pgregory.net/rapid"

	"respool/projector/rawformat"
)

const m3Token = "]<]minimax[>["

// A sectionWriter is how one model writes a turn's calls to the tide tool.
type sectionWriter struct {
	open, close string
	call        func(members []member) string
	// sharedCloser says that only the last call is followed by a closing marker.
	sharedCloser bool
}

// sectionWriters lists the syntax of each generation of a format's models.
var sectionWriters = map[string][]sectionWriter{
	"deepseek-r1": {deepSeekWriter("function<｜tool▁sep｜>tide\n```json\n%s\n```")},
	"deepseek-v3": {
		deepSeekWriter("tide<｜tool▁sep｜>%s"),
		dsmlWriter("", "function_calls"), dsmlWriter("", "tool_calls"), dsmlWriter(" ", "calls"),
	},
	"glm": {glmWriter("\n"), glmWriter("")},
	"kimi-k2": {{
		open: "<|tool_calls_section_begin|>", close: "<|tool_calls_section_end|>",
		call: jsonCall("<|tool_call_begin|>functions.tide:12<|tool_call_argument_begin|>%s<|tool_call_end|>"),
	}},
	"minimax": {{
		open: "<tool_calls>\n", close: "</tool_calls>", sharedCloser: true,
		call: jsonCall(`{"name": "tide", "arguments": %s}` + "\n"),
	}, {
		open: "<minimax:tool_call>\n", close: "</minimax:tool_call>",
		call: taggedCall("<invoke name=\"tide\">\n", "</invoke>\n", func(m member) string {
			return fmt.Sprintf("<parameter name=%q>%s</parameter>\n", m.key, m.bare)
		}),
	}},
	"minimax-m3": {{
		open: m3Token + "<tool_call>\n", close: m3Token + "</tool_call>",
		call: taggedCall(m3Token+`<invoke name="tide">`, m3Token+"</invoke>\n", func(m member) string { return element(m.key, m.elements) }),
	}},
}

func jsonCall(pattern string) func([]member) string {
	return func(members []member) string { return fmt.Sprintf(pattern, object(members).json) }
}

func taggedCall(opener, closer string, parameter func(member) string) func([]member) string {
	return func(members []member) string {
		parts := []string{opener}
		for _, m := range members {
			parts = append(parts, parameter(m))
		}
		return strings.Join(parts, "") + closer
	}
}

func deepSeekWriter(pattern string) sectionWriter {
	call := jsonCall("<｜tool▁call▁begin｜>" + pattern + "<｜tool▁call▁end｜>")
	return sectionWriter{open: "<｜tool▁calls▁begin｜>", close: "<｜tool▁calls▁end｜>", call: call}
}

func dsmlWriter(space, section string) sectionWriter {
	opening, closing := "<｜DSML｜"+space, "</｜DSML｜"+space
	call := taggedCall(opening+"invoke name=\"tide\">\n", closing+"invoke>\n", func(m member) string {
		return fmt.Sprintf("%sparameter name=%q string=\"%t\">%s%sparameter>\n", opening, m.key, m.json[0] == '"', m.bare, closing)
	})
	return sectionWriter{open: opening + section + ">\n", close: closing + section + ">", call: call}
}

func glmWriter(newline string) sectionWriter {
	return sectionWriter{call: taggedCall("<tool_call>tide"+newline, "</tool_call>"+newline, func(m member) string {
		return "<arg_key>" + m.key + "</arg_key>" + newline + "<arg_value>" + m.bare + "</arg_value>" + newline
	})}
}

func element(name, content string) string {
	return m3Token + "<" + name + ">" + content + m3Token + "</" + name + ">"
}

func (tr *transcript) addSection(t *rapid.T, format string, count int, writers []sectionWriter) {
	if count == 0 {
		return
	}
	writer := writers[rapid.IntRange(0, len(writers)-1).Draw(t, "generation")]
	tr.text += writer.open
	for i := range count {
		members := drawArguments(t, format)
		tr.text += writer.call(members)
		tr.expect(rawformat.CallStart, "tide")
		tr.expect(rawformat.CallArguments, object(members).json)
		if !writer.sharedCloser || i == count-1 {
			tr.expect(rawformat.CallEnd, "")
		}
	}
	tr.text += writer.close
}
