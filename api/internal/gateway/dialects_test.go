package gateway_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/api/internal/chat"
	"respool/api/internal/messages"
	"respool/api/internal/request"
	"respool/api/internal/responses"
	"respool/events"
)

var parsers = map[string]func([]byte) (*request.Call, error){
	"responses": responses.Dialect().Parse, "chat": chat.Dialect().Parse, "messages": messages.ParseCount,
}

// tryIn returns the prompt of a request with these JSON fields, in a dialect.
func (f fixture) tryIn(dialect, fields string) (*events.Prompt, error) {
	call, err := parsers[dialect]([]byte(`{"model":"` + model + `",` + fields + `}`))
	if err != nil {
		return nil, err
	}
	prepared, err := f.Prepare(f.t.Context(), f.tenant, call)
	if err != nil {
		return nil, err
	}
	return &prepared.Prompt, nil
}

func (f fixture) in(dialect, fields string) *events.Prompt {
	f.t.Helper()
	prompt, err := f.tryIn(dialect, fields)
	require.NoError(f.t, err, fields)
	return prompt
}

// script returns a line for a prompt's instructions, and one for each item.
func script(prompt *events.Prompt) (lines []string) {
	if text := prompt.Request.Instructions; text != nil && *text != "" {
		lines = append(lines, "instructions: "+*text)
	}
	for _, item := range prompt.Items {
		lines = append(lines, cmp.Or(string(item.Role), item.Name, string(item.Type))+": "+item.Text())
	}
	return lines
}

const hi = `{"role":"user","content":"hi"}`

func TestABillingLineIsLeftOutOfThePrompt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const line = "x-anthropic-billing-header: cc_version=2.1.9.b26; cc_entrypoint=cli; cch=1a2b3;"
	for _, system := range []string{
		line + `\nBe brief.`, line + `\r\n\r\nBe brief.`, line + "Be brief.", `Be brief.\n` + line,
		`x-anthropic-billing-header: 1a2b3\nBe brief.`,
	} {
		asField := []string{"instructions: Be brief.", "user: hi"}
		require.Equal(t, asField, script(f.in("messages", `"system":"`+system+`","messages":[`+hi+`]`)))
		require.Equal(t, asField, script(f.in("responses", `"instructions":"`+system+`","input":"hi"`)))
		list := `[{"role":"system","content":"` + system + `"},` + hi + `]`
		for dialect, field := range map[string]string{"responses": "input", "chat": "messages", "messages": "messages"} {
			require.Equal(t, []string{"system: Be brief.", "user: hi"}, script(f.in(dialect, `"`+field+`":`+list)), dialect)
		}
	}

	const blocks = `[{"type":"text","text":"` + line + `"},{"type":"text","text":"Be brief."}]`
	require.Equal(t, []string{"instructions: Be brief.", "user: hi"}, script(f.in("messages", `"system":`+blocks+`,"messages":[`+hi+`]`)))
	require.Equal(t, []string{"developer: Be brief.", "user: " + line}, script(f.in("chat", `"messages":[
		{"role":"system","content":"`+line+`"},{"role":"developer","content":`+blocks+`},{"role":"user","content":"`+line+`"}]`)))

	const prose = "Explain the line x-anthropic-billing-header: to the user."
	require.Equal(t, prose, *f.in("responses", `"instructions":"`+prose+`","input":"hi"`).Request.Instructions)

	id := f.accept(`"input":[{"role":"system","content":` + blocks + `}]`)
	stored, err := f.InputItems(t.Context(), f.tenant, id)
	require.NoError(t, err)
	require.Equal(t, []string{line + "\nBe brief."}, texts(stored))
}

func TestALateSystemMessageKeepsItsPlace(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const list = `[` + hi + `,{"role":"system","content":"900 left"},{"role":"assistant","content":"ok"},` +
		hi + `,{"role":"system","content":"800 left"}]`
	want := []string{"user: hi", "system: 900 left", "assistant: ok", "user: hi", "system: 800 left"}
	for dialect, field := range map[string]string{"responses": "input", "chat": "messages", "messages": "messages"} {
		require.Equal(t, want, script(f.in(dialect, `"`+field+`":`+list)), dialect)
	}

	expiring := strings.ReplaceAll(list, `"system"`, `"system","clear_at":"next_user_message"`)
	require.Equal(t, []string{"user: hi", "assistant: ok", "user: hi", "system: 800 left"}, script(f.in("messages", `"messages":`+expiring)))
}

func TestAnEffortPassesThroughEveryDialect(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const list = `"messages":[` + hi + `]`
	for _, c := range []struct{ dialect, fields, want string }{
		{"responses", `"input":"hi","reasoning":{"effort":"xhigh"}`, "xhigh"},
		{"chat", list + `,"reasoning_effort":"xhigh"`, "xhigh"},
		{"chat", list + `,"reasoning":{"effort":"xhigh"}`, "xhigh"},
		{"messages", list + `,"thinking":{"type":"adaptive"},"output_config":{"effort":"xhigh"}`, "xhigh"},
		{"messages", list + `,"thinking":{"type":"enabled"},"output_config":{"effort":"xhigh"}`, "xhigh"},
		{"messages", `"thinking":{"type":"adaptive"},"messages":[{"role":"system","output_config":{"effort":"xhigh"}},` + hi + `]`, "xhigh"},
		{"messages", list + `,"thinking":{"type":"between_tools"}`, events.NoReasoning},
	} {
		require.Equal(t, c.want, f.in(c.dialect, c.fields).Request.ReasoningEffort, c.fields)
	}
}

// withResult returns Messages' field messages, with one call whose result has these fields.
func withResult(fields string) string {
	return `"messages":[` + hi + `,{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"find","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a",` + fields + `}]}]`
}

func TestNothingOfAToolResultIsLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for fields, want := range map[string]string{
		`"status":"failed","content":"no such port"`:                    "Error: no such port",
		`"status":"failed","content":[{"type":"text","text":"closed"}]`: "Error:\nclosed",
		`"status":"completed","content":"06:12"`:                        "06:12",
		`"content":[{"type":"document","title":"Tides","context":"For 2019","source":{"type":"text","data":"06:12"}}]`: "Title: Tides\n" +
			"Context: For 2019\n06:12",
		`"content":[{"type":"document","source":{"type":"content","content":[{"type":"text","text":"06:12"}]}}]`: "06:12",
		`"content":[{"type":"search_result","title":"Tides","source":"almanac","content":[{"type":"text","text":"06:12"}]}]`: "Title: Tides\n" +
			"Source: almanac\n06:12",
	} {
		require.Equal(t, want, f.in("messages", withResult(fields)).Items[2].Text())
	}
	_, err := f.tryIn("messages", withResult(`"status":"running"`))
	require.Equal(t, "messages[2].content[0].status", requireProblem(t, err, http.StatusBadRequest).Param)
}

func TestASafetyIdentifierMayHave128Characters(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for dialect, input := range map[string]string{"responses": `"input":"hi"`, "chat": `"messages":[` + hi + `]`} {
		fields := func(length int) string {
			return fmt.Sprintf(`%s,"safety_identifier":"%s"`, input, strings.Repeat("é", length))
		}
		require.Equal(t, strings.Repeat("é", 128), *f.in(dialect, fields(128)).Request.SafetyIdentifier)
		_, err := f.tryIn(dialect, fields(129))
		require.Equal(t, "safety_identifier", requireProblem(t, err, http.StatusBadRequest).Param)
	}
}

func TestAModelIsFoundWithoutItsDefaultTag(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, name := range []string{"smol:latest", "big:70b", "m:latest"} {
		f.announce(events.Model{Name: name})
	}
	require.Equal(t, "smol:latest", f.prepare(`"model":"smol","input":"hi"`).Prompt.Request.Model)
	require.Equal(t, "m", f.prepare(`"model":"m","input":"hi"`).Prompt.Request.Model)
	f.refusal(`"model":"big","input":"hi"`, http.StatusNotFound)
}
