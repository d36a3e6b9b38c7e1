package gateway_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/api/internal/chat"
	"respool/api/internal/dialect"
	"respool/api/internal/messages"
	"respool/api/internal/responses"
	"respool/events"
	"respool/internal/bus"
	"respool/internal/prefix"
	"respool/internal/schedule"
	"respool/internal/testkit"
	"respool/projector/fold"
	"respool/store"
)

// startProjector makes the gateway stamp responses with the newest fold version.
func (f fixture) startProjector() {
	f.t.Helper()
	_, err := f.Store.RenewLeasesUpTo(f.t.Context(), "projector", time.Hour, fold.Newest)
	require.NoError(f.t, err)
}

func (f fixture) storedDemand(id string) (demand schedule.Demand) {
	f.t.Helper()
	stored := testkit.Query[[]byte](f.t, f.databaseURL, `SELECT demand FROM live WHERE response_id = $1`, id)
	require.NoError(f.t, events.Decode(stored, &demand))
	return demand
}

func TestTheTicketHasTheClassOfTheTierThatTheResponseNames(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.startProjector()
	tickets := make(chan *schedule.Ticket, 1)
	defer f.Bus.ServeDispatcher(bus.DispatcherHandlers{
		Ticket: func(ticket *schedule.Ticket) { tickets <- ticket }, Job: func(*events.Job) {},
	}).Cancel()
	const window = `"background":true,"background_options":{"continuation_id":"c","completion_window":`
	for fields, want := range map[string]struct {
		tier   string
		class  schedule.Class
		window time.Duration
		unread bool
	}{
		`"service_tier":"auto"`:                   {tier: "default", class: schedule.Interactive},
		`"service_tier":"gold"`:                   {tier: "default", class: schedule.Interactive},
		`"service_tier":7`:                        {tier: "default", class: schedule.Interactive},
		`"service_tier":"priority"`:               {tier: "priority", class: schedule.Priority},
		`"service_tier":"fast","background":true`: {tier: "priority", class: schedule.Priority, unread: true},
		`"service_tier":"flex"`:                   {tier: "flex", class: schedule.Flex, window: 24 * time.Hour},
		`"background":true,"stream":true`:         {tier: "default", class: schedule.Background},
		window + `"soonest"}`:                     {tier: "default", class: schedule.Background, unread: true},
		window + `"2h"}`:                          {tier: "default", class: schedule.Flex, window: 2 * time.Hour, unread: true},
		window + `"8h"}`:                          {tier: "default", class: schedule.Flex, window: 8 * time.Hour, unread: true},
	} {
		accepted := f.acceptPrepared(f.prepare(greeting+","+fields), false, nil)
		ticket := testkit.Receive(t, "a ticket", tickets)
		require.Equal(t, want.tier, accepted.Initial.ServiceTier, fields)
		require.Equal(t, accepted.ID, ticket.ResponseID)
		require.Equal(t, f.tenant, ticket.Tenant)
		require.Equal(t, want.class, ticket.Class(), fields)
		require.Equal(t, !want.unread, ticket.HasReader, fields)
		require.Equal(t, f.storedDemand(accepted.ID), ticket.Demand)
		if want.window == 0 {
			require.Zero(t, ticket.Demand.Deadline, fields)
		} else {
			require.Equal(t, want.window, ticket.Demand.Deadline.Sub(ticket.AcceptedAt), fields)
		}
		require.Equal(t, want.tier, f.finish(accepted.ID, "stop", say("ok")).ServiceTier, fields)
	}
}

func TestATierThatIsNotGrantedIsNotNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.setTenant(store.TenantChange{AllowPriority: new(false)})
	requireTier := func(f fixture, asked, tier string, class schedule.Class) {
		t.Helper()
		accepted := f.acceptPrepared(f.prepare(fmt.Sprintf(`%s,"service_tier":%q`, greeting, asked)), false, nil)
		require.Equal(t, tier, accepted.Initial.ServiceTier)
		require.Equal(t, class, f.storedDemand(accepted.ID).Class)
	}
	// With no projector up, a response has the first fold version.
	requireTier(f, "flex", "default", schedule.Interactive)
	f.startProjector()
	requireTier(f, "flex", "flex", schedule.Flex)
	requireTier(f, "priority", "default", schedule.Interactive)
	requireTier(f.stranger(), "priority", "priority", schedule.Priority)
}

func TestACompletionWindowNeedsAnUnstreamedBackgroundResponseOfTheDefaultTier(t *testing.T) {
	for fields, complaint := range map[string]string{
		`"24h"},"background":true`:                      "must be one of soonest, 2h, 8h",
		`"2h"}`:                                         "only with background:true",
		`"2h"},"background":true,"stream":true`:         "only without stream:true",
		`"8h"},"background":true,"service_tier":"flex"`: "only with the default service_tier",
	} {
		_, err := responses.Dialect().Parse([]byte(`{"model":"m","input":"hi","background_options":{"completion_window":` + fields + `}`))
		problem := requireProblem(t, err, http.StatusBadRequest)
		require.Equal(t, "background_options.completion_window", problem.Param)
		require.Contains(t, problem.Message, complaint)
	}
}

func TestTheDemandHasTheNeedsAndTheCacheKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	demand := f.storedDemand(f.accept(withTools + `,"top_k":3,"prompt_cache_key":"k"`))
	require.Equal(t, []events.Feature{events.FeatureCallParser, events.FeatureTools, "top_k"}, demand.Needs)
	require.Equal(t, prefix.CacheKey(f.tenant, model, "k"), demand.CacheKey)
	require.Zero(t, f.storedDemand(f.accept(greeting)).CacheKey)
}

func TestAHistoryHasTheSamePrefixesHoweverItIsSent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const settings = `"instructions":"Be brief.","tools":[{"type":"function","name":"tide","parameters":{"type": "object"}}]`
	firstID := f.accept(settings + `,"input":"When?"`)
	firstPrompt := f.storedDemand(firstID).Prefixes
	f.finish(firstID, "stop", events.Delta{Kind: events.KindReasoning, Text: "Hm."}, say("Where?"))
	second := f.storedDemand(f.accept(fmt.Sprintf(`%s,"previous_response_id":%q,"input":[{"role":"user","content":"Brest."},
		{"type":"function_call","call_id":"a","name":"tide","arguments":"{\"port\": \"Brest\"}"},
		{"type":"function_call_output","call_id":"a","output":"noon"}]`, settings, firstID)))
	require.Len(t, second.Prefixes, 3)
	require.Equal(t, firstPrompt, second.Prefixes[:1])

	for body, d := range map[string]*dialect.Dialect{
		`{"model":"m","tools":[{"type":"function","function":{"name":"tide","parameters":{"type":"object"}}}],"messages":[
			{"role":"system","content":"Be brief."},{"role":"user","content":"When?"},{"role":"assistant","content":"Where?"},
			{"role":"user","content":[{"type":"text","text":"Brest."}]},
			{"role":"assistant","content":"","tool_calls":[{"id":"b","function":{"name":"tide","arguments":"{\"port\":\"Brest\"}"}}]},
			{"role":"tool","tool_call_id":"b","content":"noon"}]}`: chat.Dialect(),
		`{"model":"m","max_tokens":9,"system":[{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}}],
			"tools":[{"name":"tide","input_schema":{"type":"object"}}],"messages":[
			{"role":"user","content":"When?"},{"role":"assistant","content":"Where?"},{"role":"user","content":"Brest."},
			{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"tide","input":{"port":"Brest"}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":[{"type":"text","text":"noon"}]}]}]}`: messages.Dialect(),
	} {
		call, err := d.Parse([]byte(body))
		require.NoError(t, err)
		prepared, err := f.Prepare(t.Context(), f.tenant, call)
		require.NoError(t, err)
		require.Equal(t, second.Prefixes, f.storedDemand(f.acceptPrepared(prepared, false, nil).ID).Prefixes, body)
	}
}

func TestEachTenantHasACacheSaltThatOnlyThePromptContains(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	prepared := f.prepare(greeting)
	salt := prepared.Prompt.CacheSalt
	require.Len(t, salt, 32)
	require.Equal(t, salt, f.replica().prepare(greeting).Prompt.CacheSalt)
	require.NotEqual(t, salt, f.stranger().prepare(greeting).Prompt.CacheSalt)
	require.NotEqual(t, salt, newFixture(t).prepare(greeting).Prompt.CacheSalt, "another deployment")

	accepted := f.acceptPrepared(prepared, false, nil)
	require.Contains(t, string(testkit.Query[[]byte](t, f.databaseURL, `SELECT prompt FROM live`)), salt)
	require.NotContains(t, string(events.JSON(prepared.Prompt.Request)), salt)
	require.NotContains(t, string(events.JSON(accepted.Initial)), salt)
}
