package budget

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newTestPool does not count claims of 1 byte, and takes those of up to 10 for small.
func newTestPool() *Pool { return NewPool(1, Share{Bytes: 80, UpTo: 10}, Share{Bytes: 1000}) }

func claimOf(p *Pool, tenant string) *Claim {
	return new(p.Claim(&Client{Tenant: tenant, Interrupt: func() {}}))
}

func granted(t *testing.T, p *Pool, tenant string, size int) *Claim {
	t.Helper()
	c := claimOf(p, tenant)
	require.True(t, c.TryResize(size))
	return c
}

// queue starts a Resize, and returns once that has ended or is waiting.
func queue(t *testing.T, c *Claim, size int) <-chan error {
	result := make(chan error, 1)
	go func() { result <- c.Resize(t.Context(), size) }()
	synctest.Wait()
	return result
}

func TestAClaimWaitsBrieflyAndIsThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPool()
		first := granted(t, p, "a", 600)
		start := time.Now()
		assert.ErrorIs(t, claimOf(p, "a").Resize(t.Context(), 600), ErrBusy)
		assert.Equal(t, MaxWait, time.Since(start))

		second := queue(t, claimOf(p, "a"), 600)
		first.Release()
		assert.NoError(t, <-second)
	})
}

func TestAClaimOfAnySizeIsGrantedAlone(t *testing.T) {
	p := newTestPool()
	huge := granted(t, p, "a", 1_000_000)
	assert.False(t, claimOf(p, "a").TryResize(11))
	huge.Release()
	granted(t, p, "a", 1000)
}

func TestSmallClaimsPassLargeOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPool()
		granted(t, p, "a", 1000)
		growing := queue(t, granted(t, p, "a", 10), 1000)
		for range 8 {
			granted(t, p, "a", 10)
		}
		assert.False(t, claimOf(p, "a").TryResize(10), "small claims have a limit too")
		granted(t, p, "a", 1)
		assert.ErrorIs(t, <-growing, ErrBusy)
	})
}

func TestClaimsThatHaveOutgrownTheirSectionAreLimitedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPool()
		granted(t, p, "a", 1000)
		var waiting []<-chan error
		for range 100 {
			waiting = append(waiting, queue(t, granted(t, p, "a", 10), 500))
		}
		start, onceMore := time.Now(), granted(t, p, "a", 10)
		assert.ErrorIs(t, onceMore.Resize(t.Context(), 500), ErrBusy)
		assert.Zero(t, time.Since(start))

		for _, result := range waiting {
			assert.ErrorIs(t, <-result, ErrBusy)
		}
		later := queue(t, onceMore, 500)
		assert.Empty(t, later, "those that gave up have made room to wait")
		assert.ErrorIs(t, <-later, ErrBusy)
	})
}

func TestClaimsThatAllGrowDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPool()
		first, second := granted(t, p, "a", 500), granted(t, p, "a", 500)
		firstGrown, secondGrown := queue(t, first, 900), queue(t, second, 900)
		assert.NoError(t, <-firstGrown)
		assert.Empty(t, secondGrown, "only one may exceed the capacity")
		first.Release()
		assert.NoError(t, <-secondGrown)
	})
}

func TestTenantsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPool()
		first, second := granted(t, p, "flood", 1000), claimOf(p, "flood")
		secondResult := queue(t, second, 1000)
		thirdResult := queue(t, claimOf(p, "flood"), 1000)
		otherResult := queue(t, claimOf(p, "other"), 1000)
		first.Release()
		require.NoError(t, <-secondResult)
		second.Release()
		assert.NoError(t, <-otherResult)
		assert.ErrorIs(t, <-thirdResult, ErrBusy)
	})
}

// transfer moves bytes at a pace until the client is interrupted or MaxWait has passed twice, and then releases the claim.
func transfer(c *Claim, bytesPerSecond int) {
	defer c.Release()
	for end := time.Now().Add(2 * MaxWait); time.Now().Before(end) && !c.client.Interrupted(); {
		c.client.BeginTransfer()
		time.Sleep(time.Second / 4)
		c.client.EndTransfer(bytesPerSecond / 4)
	}
}

func TestWhoGivesWay(t *testing.T) {
	for name, test := range map[string]struct {
		sizes       []int
		pace        int
		waiter      string
		interrupted int
	}{
		"a slow client, if another waits":          {[]int{1000}, 1000, "a", 1},
		"no more slow clients than it takes":       {[]int{500, 500}, 0, "a", 1},
		"no slow client while nobody waits":        {[]int{1000}, 0, "", 0},
		"no client that keeps up":                  {[]int{500, 500}, minBytesPerSecond, "a", 0},
		"a tenant with most of it, to another one": {[]int{500, 500}, minBytesPerSecond, "b", 1},
		"not a tenant's only transfer":             {[]int{1000}, minBytesPerSecond, "b", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newTestPool()
				var clients []*Client
				for _, size := range test.sizes {
					c := granted(t, p, "a", size)
					clients = append(clients, c.client)
					go transfer(c, test.pace)
				}
				if test.waiter != "" {
					time.Sleep(time.Millisecond)
					err := claimOf(p, test.waiter).Resize(t.Context(), 500)
					assert.Equal(t, test.interrupted > 0, err == nil)
				}
				time.Sleep(3 * MaxWait)
				interrupted := 0
				for _, client := range clients {
					if client.Interrupted() {
						interrupted++
					}
				}
				assert.Equal(t, test.interrupted, interrupted)
			})
		})
	}
}
