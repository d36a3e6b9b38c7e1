package gpu

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

type cacheFields struct {
	Salt        string `json:"cache_salt"`
	CachePrompt *bool  `json:"cache_prompt"`
}

func cacheFieldsOf(t *testing.T, body string) (fields cacheFields) {
	require.NoError(t, json.Unmarshal([]byte(body), &fields))
	return fields
}

// askAs has a tenant ask a scripted engine that reports 4 cached tokens. It returns the call, and the cached tokens that are emitted.
func askAs(t *testing.T, kind string, config Config, tenantSalt, fields string) (call *testkit.Call, cached int) {
	server := testkit.NewEngine(t, kind, func(call *testkit.Call) { call.Finish("stop", 1) })
	config.URL, config.Timeout = server.URL, testTimeout
	engine, err := New(config)
	require.NoError(t, err)
	prompt := promptOf(t, fields)
	prompt.CacheSalt = tenantSalt
	engine.Generate(t.Context(), events.Model{Name: testkit.Model, Engine: kind}, prompt, func(d events.Delta) {
		if d.Usage != nil {
			cached = d.Usage.InputDetails.CachedTokens
		}
	}, nil)
	require.Len(t, server.Calls(), 1)
	return server.Calls()[0], cached
}

func TestTenantsGetSaltsOfTheirOwn(t *testing.T) {
	sent := func(kind, tenantSalt, clientSalt string) string {
		fields := ""
		if clientSalt != "" {
			fields = `"extras":{"cache_salt":"` + clientSalt + `"}`
		}
		call, _ := askAs(t, kind, Config{}, tenantSalt, fields)
		return cacheFieldsOf(t, string(call.Body)).Salt + call.Header.Get("X-APC-Tenant")
	}
	for _, kind := range []string{vLLM, sgLang, mlxVLM} {
		require.Regexp(t, `^[0-9a-f]{64}$`, sent(kind, "a", ""), kind)
		require.Equal(t, sent(kind, "a", ""), sent(kind, "a", ""), kind)
		require.NotEqual(t, sent(kind, "a", ""), sent(kind, "b", ""), kind)
	}
	for _, kind := range []string{vLLM, "unknown"} {
		ofA := sent(kind, "a", "x")
		require.NotContains(t, []string{sent(kind, "a", "y"), sent(kind, "b", "x"), sent(kind, "b", ofA), sent(kind, "b", "a")}, ofA, kind)
	}
	require.Equal(t, "x", sent(vLLM, "", "x"), "an API of the first release stores no salt")
	require.Empty(t, sent("unknown", "a", ""))
	require.Empty(t, sent(llamaCpp, "a", ""))
}

func TestGoingOnFromIDsKeepsTheSalt(t *testing.T) {
	engine := newScriptedEngine(t, Config{}, routes{
		"/tokenize":       always(`{"tokens":[1,2]}`),
		"/detokenize":     always(`{"prompt":"One"}`),
		"/v1/completions": func(string) reply { return stream("text: two", "finish:stop") },
	})
	prompt := promptOf(t, "")
	prompt.CacheSalt = "a"
	prompt.Resume = &events.Resume{Tokens: shortOutput + 1, Transcript: &events.Transcript{
		Engine: vLLM, Model: "m", Segments: []events.Segment{{Kind: events.KindText, Text: "One"}}, TokenIDs: []int{3},
	}}
	require.Contains(t, engine.generate(events.Model{Name: "m", Engine: vLLM, Context: 100}, prompt), "continue:ids")
	require.Equal(t, cacheSalt(prompt), cacheFieldsOf(t, engine.requests("/v1/completions")[0]).Salt)
}

func TestNoSharedCache(t *testing.T) {
	const wantsCache = `"extras":{"cache_prompt":true}`
	call, cached := askAs(t, llamaCpp, Config{NoSharedCache: true}, "a", wantsCache)
	require.Equal(t, new(false), cacheFieldsOf(t, string(call.Body)).CachePrompt)
	require.Zero(t, cached)

	call, cached = askAs(t, llamaCpp, Config{}, "a", wantsCache)
	require.Equal(t, new(true), cacheFieldsOf(t, string(call.Body)).CachePrompt)
	require.Equal(t, 4, cached)

	_, cached = askAs(t, vLLM, Config{NoSharedCache: true}, "a", "")
	require.Equal(t, 4, cached, "a salted cache is the tenant's own")
}
