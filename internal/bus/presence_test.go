package bus_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

func TestAWorkerIsAbsentOnceItsConnectionHasClosed(t *testing.T) {
	t.Parallel()
	namespace := testkit.Name()
	projector, staying, leaving := testkit.Bus(t, namespace), testkit.Bus(t, namespace), testkit.Bus(t, namespace)
	staying.ShowPresence("staying.*")
	leaving.ShowPresence("leaving")
	require.NoError(t, staying.Ping())
	require.NoError(t, leaving.Ping())
	absent := func() []string {
		names, err := projector.AbsentWorkers([]string{"unknown", "staying.*", "leaving"})
		require.NoError(t, err)
		return names
	}
	require.Equal(t, []string{"unknown"}, absent())

	leaving.Close()
	testkit.Until(t, "NATS has seen the connection close", func() bool { return len(absent()) > 1 })
	require.Equal(t, []string{"leaving", "unknown"}, absent())
}

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }
