package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
	"respool/store"
)

// A planNode is one step of the output of EXPLAIN (ANALYZE, FORMAT JSON).
type planNode struct {
	Relation  string     `json:"Relation Name"`
	Loops     float64    `json:"Actual Loops"`
	Rows      float64    `json:"Actual Rows"`
	Filtered  float64    `json:"Rows Removed by Filter"`
	Rechecked float64    `json:"Rows Removed by Index Recheck"`
	Children  []planNode `json:"Plans"`
}

func (n *planNode) rowsRead(table string) float64 {
	var rows float64
	if n.Relation == table {
		rows = n.Loops * (n.Rows + n.Filtered + n.Rechecked)
	}
	for i := range n.Children {
		rows += n.Children[i].rowsRead(table)
	}
	return rows
}

func TestRegularQueriesDoNotReadTheBacklog(t *testing.T) {
	t.Parallel()
	// A plan is kept until the table is next analysed, so it may have been made for a table that was empty.
	for name, sql := range map[string]string{"planned on a new table": `SELECT`, "planned on an emptied table": `VACUUM ANALYZE live`} {
		t.Run(name, func(t *testing.T) { testPlans(t, sql) })
	}
}

func testPlans(t *testing.T, beforePlanning string) {
	s, url := testkit.Store(t)
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	exec := func(sql string) {
		_, err := conn.Exec(t.Context(), sql)
		require.NoError(t, err)
	}
	requireRowsRead := func(call string, want float64) {
		t.Helper()
		var plans []struct{ Plan planNode }
		require.NoError(t, conn.QueryRow(t.Context(), "EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE "+call).Scan(&plans))
		require.InDelta(t, want, plans[0].Plan.rowsRead("live"), 0.5, call)
	}
	const running = 16
	check := func() {
		t.Helper()
		requireRowsRead(`sweep('{0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15}', '1 day')`, running)
		requireRowsRead(`sweep('{3}', '1 minute')`, 1+1024)
		requireRowsRead(`renew('new', '1 hour', 16, 2)`, running+1000)
		requireRowsRead(`page('epoch', '', 100)`, 100)
		requireRowsRead(`newest(100)`, 100)
		requireRowsRead(`queue('another', 'm', true)`, 0)
	}

	exec(`SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off`)
	exec(`PREPARE sweep AS ` + store.ConcernsSQL)
	exec(`PREPARE renew AS ` + store.RenewLeasesSQL)
	exec(`PREPARE page AS ` + store.WaitingAfterSQL)
	exec(`PREPARE newest AS ` + store.NewestWaitingSQL)
	exec(`PREPARE queue AS ` + store.CountWaitingSQL)
	exec(`INSERT INTO projectors (name, expires_at) VALUES ('of the first release', 'infinity')`)
	exec(beforePlanning)
	requireRowsRead(`sweep('{3}', '1 minute')`, 0)
	requireRowsRead(`renew('new', '1 hour', 16, 2)`, 0)
	requireRowsRead(`page('epoch', '', 100)`, 0)
	requireRowsRead(`newest(100)`, 0)
	requireRowsRead(`queue('another', 'm', true)`, 0)
	exec(fmt.Sprintf(`
		INSERT INTO live (response_id, partition, model, background, running, grace_ms, waiting_since, prompt, queue_tenant)
		SELECT 'resp_' || n, n %% 16, 'm', true, n <= %d, 0, now() - interval '1 hour' + n * interval '1 ms', '', 't'
		FROM generate_series(1, 20000) n`, running))
	check()
	exec(`ANALYZE live`)
	check()

	concerns, err := s.Concerns(t.Context(), []int{3}, time.Minute)
	require.NoError(t, err)
	require.Len(t, concerns, 1+1024/16)
}
