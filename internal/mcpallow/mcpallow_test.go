package mcpallow_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/internal/mcpallow"
)

func parse(t testing.TB, flags ...string) mcpallow.List {
	list, err := mcpallow.Parse(flags)
	require.NoError(t, err)
	return list
}

func address(t *testing.T, text string) *url.URL {
	u, err := url.Parse(text)
	require.NoError(t, err)
	return u
}

var examples = []struct {
	entry            string
	allowed, refused []string
}{
	{
		entry: "https://tools.example/mcp",
		allowed: []string{
			"https://tools.example/mcp", "https://tools.example/mcp/", "https://tools.example/mcp/a/b", "https://tools.example:443/mcp",
			"HTTPS://Tools.Example/mcp", "https://ann:secret@tools.example/mcp?key=1#top", "https://tools.example/%6dcp",
			"https://tools.example/mcp/group%2Fproject", "https://tools.example/mcp/v1.2/..a", "https://tools.example/mcp/100%25",
			"https://tools.example/mcp?next=/../admin",
		},
		refused: []string{
			"https://tools.example", "https://tools.example/mcp-evil", "https://tools.example/MCP", "https://tools.example//mcp",
			"https://tools.example/mcp;x", "https://tools.example/mcp%2Fa", "https://tools.example/mcp%5Ca", "https://tools.example/?/mcp",
			"https://tools.example/mcp/..", "https://tools.example/mcp/../admin", "https://tools.example/mcp/%2e%2E/admin",
			"https://tools.example/mcp/.%2e/admin", "https://tools.example/mcp/a%2f..%2f..%2fadmin", `https://tools.example/mcp/..\admin`,
			"https://tools.example/mcp/..%5cadmin", "https://tools.example/mcp/..;/admin", "https://tools.example/mcp/..%20/admin",
			"https://tools.example/mcp/%252e%252e/admin", "https://tools.example/mcp/%25zz/%252e%252e/%252e%252e/admin",
			"https://tools.example/mcp/%25252525252e%25252525252e/admin", "https://tools.example/mcp/.%09./admin",
			"https://tools.example/mcp/%c0%ae%c0%ae/admin", "https://tools.example/mcp/..%00/admin",
			"http://tools.example/mcp", "http://tools.example:443/mcp", "https://tools.example:8443/mcp", "wss://tools.example/mcp",
			"https://tools.example.evil.example/mcp", "https://a.tools.example/mcp", "https://tools.example@evil.example/mcp",
			"https://evil.example/tools.example/mcp", "https://evil.example#@tools.example/mcp", "https:tools.example/mcp",
			"//tools.example/mcp", "/mcp", "",
		},
	},
	{
		entry:   "HTTP://Tool_Box:80/mcp/",
		allowed: []string{"http://tool_box/mcp", "http://tool_box:/mcp/a"},
		refused: []string{"http://tool_box/mcp2", "https://tool_box/mcp", "http://tool_box:65616/mcp"},
	},
	{
		entry:   "http://[::1]:8000",
		allowed: []string{"http://[::1]:8000", "http://[0:0::1]:8000/any/path"},
		refused: []string{"http://[::1]:80001", "http://[::1]", "http://localhost:8000", "http://127.0.0.1:8000"},
	},
	{entry: "https://bücher.example/a%2Cb", allowed: []string{"https://xn--bcher-kva.example/a,b", "https://BÜCHER.example/a%2cb"}},
	{entry: "https://wiki.example", refused: []string{"https://wİki.example"}},
}

func TestAllowsWhatIsAtOrUnderAnEntry(t *testing.T) {
	for _, example := range examples {
		list := parse(t, example.entry)
		for _, text := range example.allowed {
			assert.True(t, list.Allows(address(t, text)), "%s should allow %s", example.entry, text)
		}
		for _, text := range example.refused {
			assert.False(t, list.Allows(address(t, text)), "%s should refuse %s", example.entry, text)
		}
	}
}

func TestAFlagMayHaveSeveralURLsOrNone(t *testing.T) {
	list := parse(t, " https://a.example/mcp, https://b.example,", "", "https://c.example\nhttps://d.example")
	require.Len(t, list, 4)
	assert.True(t, list.Allows(address(t, "https://b.example/x")))

	none := parse(t, "", " , ")
	assert.Empty(t, none)
	assert.False(t, none.Allows(address(t, "https://a.example")))
}

func TestABadFlagIsExplainedWithoutItsSecrets(t *testing.T) {
	for flag, advice := range map[string]string{
		"tools.example":                    "https://HOST",
		"localhost:8000/mcp":               "https://HOST",
		"ftp://tools.example":              "https://HOST",
		"https://":                         "https://HOST",
		"https://a.example,b.example":      `"b.example"`,
		"https://ann:hunter2%@a.example":   "https://HOST",
		"https://ann:hunter2@a.example":    "leave out the user",
		"https://a.example/mcp?k=hunter2":  "the query",
		"https://*.example":                "no wildcards",
		"*":                                "no wildcards",
		"https://tools.example:0":          "port",
		"https://tools.example/mcp/../etc": "segment",
	} {
		_, err := mcpallow.Parse([]string{flag})
		require.ErrorContains(t, err, advice, flag)
		assert.Contains(t, err.Error(), "--mcp-allow")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSameEntryGoesByTheNearest(t *testing.T) {
	list := parse(t, "https://a.example", "https://a.example/team", "https://b.example")
	same := func(a, b string) bool { return list.SameEntry(address(t, a), address(t, b)) }
	assert.True(t, same("https://a.example/team", "https://a.example/team/"))
	assert.True(t, same("https://a.example/x", "https://a.example/y"))
	assert.False(t, same("https://a.example/team", "https://a.example/x"))
	assert.False(t, same("https://a.example/x", "https://b.example/x"))
	assert.False(t, same("https://c.example", "https://c.example"))
}

// FuzzAllows resolves each allowed URL as a careless server would, and expects it to stay under the entry.
func FuzzAllows(f *testing.F) {
	for _, text := range append(examples[0].allowed, examples[0].refused...) {
		f.Add(text)
	}
	list := parse(f, examples[0].entry)
	f.Fuzz(func(t *testing.T, text string) {
		u, err := url.Parse(text)
		if err != nil || !list.Allows(u) {
			return
		}
		require.Equal(t, "https", u.Scheme)
		sent, err := url.ParseRequestURI(u.RequestURI())
		require.NoError(t, err)
		for resolved, layers := sent.Path, 0; err == nil && layers < 8; layers++ {
			cleaned := path.Clean(strings.ReplaceAll(resolved, `\`, "/"))
			require.True(t, strings.HasPrefix(cleaned+"/", "/mcp/"), "%q leads to %q", text, cleaned)
			resolved, err = url.PathUnescape(resolved)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, example := range examples {
		f.Add(example.entry)
	}
	f.Fuzz(func(t *testing.T, flag string) {
		list, err := mcpallow.Parse([]string{flag})
		if err != nil {
			require.ErrorContains(t, err, "--mcp-allow")
			return
		}
		for _, text := range strings.Fields(strings.ReplaceAll(flag, ",", " ")) {
			require.True(t, list.Allows(address(t, text)), "%q does not allow itself", text)
		}
	})
}
