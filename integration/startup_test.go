package integration

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestStartUpErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	closed := rig.FreeAddress(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()

	plainNATS, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, Authorization: secret, AuthTimeout: testkit.WaitTimeout.Seconds(),
	})
	require.NoError(t, err)
	plainNATS.Start()
	defer plainNATS.Shutdown()
	require.True(t, plainNATS.ReadyForConnections(testkit.WaitTimeout))

	// This database has no respool schema, and has a table whose name the first migration needs.
	database := testkit.Database(t)
	testkit.Exec(t, database, "CREATE TABLE responses ()")
	edited := func(edit func(*url.URL)) string {
		u, err := url.Parse(database)
		require.NoError(t, err)
		edit(u)
		return u.String()
	}
	_, newer := testkit.Store(t)
	testkit.Exec(t, newer, "INSERT INTO respool_migrations (version_id, is_applied) VALUES (99999, true)")
	// A file in place of a folder is unwritable even for root, who ignores a folder's mode.
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))

	serve := func(flags ...string) []string {
		return append([]string{"serve", "--listen", rig.FreeAddress(t), "--engine", closed}, flags...)
	}
	worker := func(nats string, flags ...string) []string {
		args := []string{"worker", "--listen", rig.FreeAddress(t), "--engine", closed, "--nats-url", nats, "--nats-namespace", testkit.Name()}
		return append(args, flags...)
	}
	for _, c := range []struct {
		name string
		args []string
		code int
		want string
	}{
		{"port in use", worker(closed, "--listen", taken.Addr().String()), 1, `is in use.*--listen`},
		{
			"Postgres down", serve("--database-url", "postgres://u:"+secret+"@"+closed+"/db"),
			1, `cannot reach Postgres at ` + closed + `.*start it`,
		},
		{
			"wrong login", serve("--database-url", edited(func(u *url.URL) { u.User = url.UserPassword("stranger", secret) })),
			1, `refused: .*check the user`,
		},
		{"no database", serve("--database-url", edited(func(u *url.URL) { u.Path = "/absent" })), 1, `"absent" does not exist; create it`},
		{"slash in a password", serve("--database-url", "postgres://localhost:1/"+secret+"@"+closed+"/db"), 1, `written as %40, %2F`},
		{"not a Postgres URL", serve("--database-url", "mysql://u:"+secret+"@"+closed), 1, `should look like postgres://`},
		{"no schema", []string{"status", "--database-url", database}, 1, "run `respool migrate`"},
		{"newer schema", []string{"migrate", "--database-url", newer}, 1, "upgrade respool"},
		{"webhook with no secret", serve("--webhook-url", "http://"+closed+"/"+secret), 1, "needs its own --webhook-secret; make one"},
		{"a path for an image host", serve("--image-hosts", "a.test/images"), 1, `--image-hosts: "a.test/images" is not a host`},
		{"another program's tables", serve("--database-url", database), 1, `a database of its own`},
		{"unwritable data folder", serve("--data-dir", filepath.Join(file, "data")), 1, `--data-dir must be a folder that this user can write`},
		{"NATS down", worker("nats://u:" + secret + "@" + closed), 1, `cannot reach NATS at ` + closed + `; start it`},
		{"wrong token", worker("nats://not-" + secret + "@" + plainNATS.Addr().String()), 1, `refused the credentials; put TOKEN@`},
		{"bad NATS URL", worker("nats://u:" + secret + "%@" + closed), 1, `--nats-url should look like`},
		{"bad engine URL", worker(closed, "--engine", "ftp://u:"+secret+"@"+closed), 1, `--engine: .*should look like http://`},
		{"a file for an engine", worker(closed, "--engine", "./model.gguf"), 1, `with --model`},
		{"no model file", worker(testkit.NATS(t), "--model", "./absent.gguf"), 1, `absent.gguf: no such file.*--model takes`},
		{"unknown flag", []string{"serve", "--lisen", closed}, 2, `did you mean "--listen"\?\nSee respool serve --help`},
		{"unknown command", []string{"srve"}, 2, `did you mean "serve"\?\nSee respool --help`},
		{"a URL with no flag", []string{"migrate", "postgres://u:" + secret + "@" + closed}, 2, `unexpected argument postgres://xxxxx@`},
		{"no server", []string{"ask", "hi", "--url", closed}, 2, "start one with `respool serve`"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := rig.Run(t, "", c.args...)
			require.Regexp(t, c.want, got.Stderr)
			require.NotContains(t, got.Stderr, secret)
			require.Empty(t, got.Stdout)
			require.Equal(t, c.code, got.Code)
		})
	}

	t.Run("engine down", func(t *testing.T) {
		waiting := rig.Launch(t, nil, worker(testkit.NATS(t), "--engine", "http://u:"+secret+"@"+closed)...)
		testkit.Until(t, "the worker has given advice on both engines", func() bool {
			return strings.Count(waiting.Log(), "start it or correct --engine") == 2
		})
		require.NotContains(t, waiting.Log(), secret)
		require.False(t, waiting.Exited())
	})
}
