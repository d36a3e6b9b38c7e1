package integration

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestKeysAndTenants(t *testing.T) {
	t.Parallel()
	server, _, fleet := serve(t, func(call *testkit.Call) {
		if call.Last("user") != "hang" || call.Await(nil) {
			sayOK(call)
		}
	}, "--drain-timeout", "0s")

	for header, value := range map[string]string{"Origin": "http://page.test", "Host": "rebound.test", "Sec-Fetch-Site": "cross-site"} {
		require.Equal(t, http.StatusForbidden, server.With(header, value).Do("POST", "/v1/responses", rig.Ask("hi")).Status, header)
	}
	early := server.With("Origin", server.URL).Create(rig.Ask("hi"))
	exposed := rig.Run(t, "", fleet.Args("api", "--listen", "0.0.0.0:0")...)
	require.Equal(t, 1, exposed.Code)
	require.Contains(t, exposed.Stderr, "--no-auth")

	newKey := func(tenant string) string {
		return strings.TrimSuffix(fleet.Run("keys", "create", "--tenant", tenant).Stdout, "\n")
	}
	ownKey, otherKey := newKey("default"), newKey("other")
	own, other := server.With("Authorization", "Bearer "+ownKey), server.With("x-api-key", otherKey)
	require.Equal(t, early, own.Get(early.ID))
	require.Zero(t, testkit.Query[int](t, fleet.DatabaseURL, `SELECT count(*) FROM api_keys k WHERE strpos(k::text, $1) > 0`, ownKey))
	routes := []string{"GET /v1/models", "POST /v1/responses", "POST /v1/messages", "POST /v1/chat/completions", "POST /v1/derender"}
	for _, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		require.Equal(t, http.StatusUnauthorized, server.Do(method, path, "").Status, route)
	}

	done := own.Create(`{"model":"scripted","input":[{"id":"mine","role":"user","content":"hi"}]}`)
	running := own.Stream(rig.Ask("hang", background, streamed)).Until(events.ResponseInProgress)
	for _, id := range []string{done.ID, running.ID()} {
		for _, route := range []string{"GET ", "GET ?stream=true", "GET /input_items", "POST /cancel", "DELETE "} {
			method, tail, _ := strings.Cut(route, " ")
			require.Equal(t, http.StatusNotFound, other.Do(method, "/v1/responses/"+id+tail, "").Status, route)
		}
	}
	for _, reference := range []string{
		fmt.Sprintf(`"previous_response_id":%q`, done.ID), `"input":[{"id":"mine"}]`, fmt.Sprintf(`"input":[{"id":%q}]`, done.Output[0].ID),
	} {
		require.Equal(t, http.StatusNotFound, other.Do("POST", "/v1/responses", rig.Ask("hi", reference)).Status, reference)
		own.Create(rig.Ask("hi", reference))
	}
	require.Equal(t, events.InProgress, own.Get(running.ID()).Status)

	list := fleet.Run("keys", "list").Stdout
	require.NotContains(t, list, ownKey)
	require.Zero(t, fleet.Run("keys", "revoke", strings.Fields(strings.Split(list, "\n")[1])[0]).Code)
	require.Zero(t, fleet.Run("keys", "revoke", otherKey).Code)
	require.Equal(t, 1, fleet.Run("keys", "revoke", "absent").Code)
	for _, c := range []*rig.Client{own, other, server.Client} {
		require.Equal(t, http.StatusUnauthorized, c.Do("GET", "/v1/models", "").Status)
	}
}

func TestNATSWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	// This server is started only for its certificate, which is valid for loopback.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	nats, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
		Username: "u", Password: "hunter2", TLSConfig: lender.TLS,
		TLSTimeout: testkit.WaitTimeout.Seconds(), AuthTimeout: testkit.WaitTimeout.Seconds(),
	})
	require.NoError(t, err)
	nats.Start()
	t.Cleanup(nats.Shutdown)
	require.True(t, nats.ReadyForConnections(testkit.WaitTimeout))

	fleet := rig.NewFleet(t)
	fleet.NATSURL = "tls://u:hunter2@" + nats.Addr().String()
	untrusted := rig.Run(t, "", fleet.Args("api", "--listen", rig.FreeAddress(t))...)
	require.Contains(t, untrusted.Stderr, "certificate")
	require.NotContains(t, untrusted.Stderr, "hunter2")
	served := fleet.Start("serve", "--nats-ca", authority, "--engine", testkit.NewEngine(t, "scripted", sayOK).URL)
	require.Equal(t, events.Completed, served.Create(rig.Ask("hi")).Status)
}

func TestOneLlamaServerPerGPUOfAScriptedNvidiaSMI(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := "#!/bin/sh\n[ \"$1\" = -L ] || printf '0, GPU-aa, 5, 80, 37, Card A\\n1, GPU-bb, 6, 80, 0, Card B\\n'\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o700))
	fleet := rig.NewFleet(t)
	served := rig.Launch(t, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=0,1"},
		fleet.Args("serve", "--per-gpu", "--model", rig.Fixture(t, "engines/scripted.gguf"), "--concurrency", "3", oneThread)...)
	served.AwaitReady()
	testkit.Until(t, "status shows both servers and both cards", func() bool {
		status := strings.Join(strings.Fields(fleet.Run("status").Stdout), " ")
		return strings.Count(status, "up llamacpp 0/3 scripted") == 2 &&
			strings.Contains(status, "Card A 5/80 MiB 37%") && strings.Contains(status, "Card B")
	})
}
