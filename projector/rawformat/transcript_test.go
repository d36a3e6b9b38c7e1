package rawformat_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"respool/projector/rawformat"
)

// A transcript is a random well-formed reply, rendered as a model would write it.
type transcript struct {
	options rawformat.Options
	text    string
	want    []rawformat.Piece
}

// value is one JSON value in each notation.
type value struct{ json, gemma, bare, python, elements string }

type member struct {
	key string
	value
}

func markerScraps(format string) []string {
	return append(rawformat.Markers(format), "</parameter> x", "<parameter=x>", "</function> x", "<function=tide>")
}

func drawFrom(t *rapid.T, scraps []string, most int) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(scraps), 0, most).Draw(t, "scraps"), "")
}

// drawProse returns text that comes close to markers but contains none.
func drawProse(t *rapid.T) string {
	return "A" + drawFrom(t, []string{"a", " ", "\n", "é", "🌊", "<", "<|", "</t", "[", "[T", "{", "}", `"`, ";"}, 8) + "."
}

func drawString(t *rapid.T, format string) value {
	scraps := append(markerScraps(format), "a", " ", "\n", "\x00", "é", "🌊", `"`, `\`, "{", "}", "]", ",", "<", "7", "true")
	// These formats have no way to write their own end of a value inside a string.
	unwritable := []string{`<|"|>`, "</arg_value>", m3Token}
	s := drawFrom(t, slices.DeleteFunc(append(scraps, "'"), func(s string) bool { return slices.Contains(unwritable, s) }), 5)
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(s); err != nil {
		t.Fatal(err)
	}
	asJSON := strings.TrimSpace(quoted.String())
	asPython := "'" + strings.ReplaceAll(asJSON[1:len(asJSON)-1], "'", `\'`) + "'"
	return value{asJSON, `<|"|>` + s + `<|"|>`, s, asPython, s}
}

func drawLiteral(t *rapid.T, literals ...string) value {
	s := rapid.SampledFrom(literals).Draw(t, "literal")
	return value{s, s, s, strings.NewReplacer("true", "True", "false", "False", "null", "None").Replace(s), s}
}

func object(members []member) value {
	var asJSON, asGemma, asPython, asElements []string
	for _, m := range members {
		asJSON = append(asJSON, fmt.Sprintf("%q:%s", m.key, m.json))
		asGemma = append(asGemma, m.key+":"+m.gemma)
		asPython = append(asPython, "'"+m.key+"':"+m.python)
		asElements = append(asElements, element(m.key, m.elements))
	}
	text := "{" + strings.Join(asJSON, ",") + "}"
	return value{text, "{" + strings.Join(asGemma, ",") + "}", text, "{" + strings.Join(asPython, ",") + "}", strings.Join(asElements, "")}
}

func pair(a, b value) value {
	list := func(a, b string) string { return "[" + a + "," + b + "]" }
	asJSON := list(a.json, b.json)
	return value{asJSON, list(a.gemma, b.gemma), asJSON, list(a.python, b.python), element("item", a.elements) + element("item", b.elements)}
}

// drawArguments returns some of the parameters of the tide tool, in any order.
func drawArguments(t *rapid.T, format string) []member {
	item, literal := drawString(t, format), drawLiteral(t, "null", "1", "[]", "{}")
	if format == "minimax-m3" {
		literal = drawString(t, format) // nothing but a schema could make a nested element anything else
	}
	all := []member{
		{"port", drawString(t, format)},
		{"days", drawLiteral(t, "0", "-3", "123456789012345678901234567890")},
		{"depth", drawLiteral(t, "2", "0.10", "-1e400")},
		{"metric", drawLiteral(t, "true", "false")},
		{"note", drawLiteral(t, "null")},
		{"hours", pair(item, literal)},
		{"boat", object([]member{{"name", item}, {"inner", object([]member{{"x", literal}})}})},
	}
	return rapid.Permutation(all).Draw(t, "order")[:rapid.IntRange(0, len(all)).Draw(t, "count")]
}

func drawWrapper(t *rapid.T, name, arguments string) string {
	if rapid.Bool().Draw(t, "encoded") {
		arguments = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "é", `\u00e9`, "🌊", `\ud83c\udf0a`).Replace(arguments) + `"`
	}
	key := rapid.SampledFrom([]string{"arguments", "parameters"}).Draw(t, "key")
	members := []string{fmt.Sprintf(`"name": %q`, name), fmt.Sprintf(`%q: %s`, key, arguments), `"id": "}"`}
	return "{" + strings.Join(rapid.Permutation(members).Draw(t, "members"), ", ") + "}"
}

// drawPythonCall returns a call to the tide tool as a dictionary, or in round brackets.
func drawPythonCall(t *rapid.T, members []member) string {
	arguments := object(members)
	// Inside round brackets, a call's markers end a string that is in single quotes.
	if strings.Contains(arguments.json, "tool_call>") || rapid.Bool().Draw(t, "dictionary") {
		return "{'name': 'tide', 'arguments': " + arguments.python + "}"
	}
	var keywords []string
	for _, m := range members {
		keywords = append(keywords, m.key+"="+m.python)
	}
	return "tide(" + strings.Join(keywords, ", ") + ")"
}

func drawTranscript(t *rapid.T, format string) transcript {
	tr := transcript{options: rawformat.Options{Tools: offeredTools(), Repair: rapid.Bool().Draw(t, "repairs")}}
	if format != "hermes" && format != "llama3" && rapid.Bool().Draw(t, "thinks") {
		tr.addThought(t, format)
	}
	calls := 0
	if format != "deepseek-r1" || tr.options.Repair {
		calls = rapid.IntRange(0, 3).Draw(t, "calls")
	}
	if rapid.Bool().Draw(t, "speaks") {
		tr.addText(t, format, calls > 0)
	}
	if write, found := sectionWriters[format]; found {
		tr.addSection(t, format, calls, write)
	} else {
		tr.addCalls(t, format, calls)
	}
	if rapid.Bool().Draw(t, "keeps the stop token") {
		markers := rawformat.Markers(format)
		tr.text += markers[len(markers)-1]
	}
	return tr
}

func (tr *transcript) expect(kind rawformat.Kind, text string) {
	tr.want = append(tr.want, rawformat.Piece{Kind: kind, Text: text})
}

// harmonyStart begins a message. The prompt has begun the first.
func (tr *transcript) harmonyStart() {
	if tr.text != "" {
		tr.text += "<|start|>assistant"
	}
}

func (tr *transcript) addThought(t *rapid.T, format string) {
	opener, closer := "<think>\n", "\n</think>\n\n"
	switch format {
	case "gemma4":
		opener, closer = "<|channel>thought\n", "\n<channel|>"
	case "harmony":
		opener, closer = "<|channel|>analysis<|message|>", "<|end|>"
	case "mistral":
		opener, closer = "[THINK]", "[/THINK]"
	case "minimax-m3":
		opener, closer = "<mm:think>", "</mm:think>"
	}
	if rapid.Bool().Draw(t, "the prompt opens the thought") {
		tr.options.Start, opener = rawformat.StartAfter(format, opener), ""
	}
	if format != "harmony" && rapid.Bool().Draw(t, "the prompt is unseen") {
		tr.options.Start = rawformat.StartUnknown
	}
	prose := drawProse(t)
	tr.text += opener + prose + closer
	tr.expect(rawformat.Reasoning, prose)
	tr.expect(rawformat.ReasoningEnd, "")
}

func (tr *transcript) addText(t *rapid.T, format string, beforeCalls bool) {
	prose := drawProse(t)
	if format == "harmony" && beforeCalls {
		tr.expect(rawformat.Commentary, "")
	}
	tr.expect(rawformat.Text, prose)
	switch {
	case format == "harmony" && beforeCalls:
		tr.harmonyStart()
		tr.text += "<|channel|>commentary<|message|>" + prose + "<|end|>"
		tr.expect(rawformat.TextEnd, "")
	case format == "harmony":
		tr.harmonyStart()
		tr.text += "<|channel|>final<|message|>" + prose
	case beforeCalls:
		tr.text += prose + "\n\n"
	default:
		tr.text += prose
	}
}

func (tr *transcript) addCalls(t *rapid.T, format string, count int) {
	if count == 0 {
		return
	}
	otherForm, afterText := rapid.Bool().Draw(t, "other form"), tr.text != ""
	var parts []string
	for range count {
		members := drawArguments(t, format)
		arguments := object(members)
		tr.expect(rawformat.CallStart, "tide")
		tr.expect(rawformat.CallArguments, arguments.json)
		if tr.options.Repair && (format == "hermes" || format == "qwen3") && otherForm {
			tr.text += "<tool_call>" + drawPythonCall(t, members) + "</tool_call>"
			tr.expect(rawformat.CallEnd, "")
			continue
		}
		switch format {
		case "llama3", "mistral":
			if format == "mistral" && otherForm {
				tr.text += "[TOOL_CALLS]tide[ARGS]" + arguments.json
			} else {
				parts = append(parts, drawWrapper(t, "tide", arguments.json))
			}
			continue
		case "qwen3-coder":
			tr.text += "<tool_call>\n<function=tide>\n"
			for _, m := range members {
				tr.text += "<parameter=" + m.key + ">\n" + m.bare + "\n</parameter>\n"
			}
			tr.text += "</function>\n</tool_call>\n"
		case "gemma4":
			tr.text += "<|tool_call>call:tide" + arguments.gemma + "<tool_call|>"
		case "harmony":
			header := "<|channel|>commentary to=functions.tide <|constrain|>json"
			if otherForm {
				header = " to=functions.tide<|channel|>commentary json"
			}
			tr.harmonyStart()
			tr.text += header + "<|message|>" + arguments.json + "<|call|>"
		default:
			tr.text += "<tool_call>\n" + drawWrapper(t, "tide", arguments.json) + "\n</tool_call>\n"
		}
		tr.expect(rawformat.CallEnd, "")
	}
	switch {
	case format == "llama3" && otherForm && !afterText:
		tr.text += strings.Join(parts, "; ")
	case format == "llama3":
		tr.text += "<|python_tag|>" + strings.Join(parts, "; ")
	case parts != nil:
		tr.text += "[TOOL_CALLS] [" + strings.Join(parts, ", ") + "]"
	}
}
