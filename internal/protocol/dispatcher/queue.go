package dispatcher

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/google/btree"

	"respool/events"
	"respool/internal/schedule"
)

// The waiting jobs form a tree, in which the next one is found without looking at the rest:
//
//	model > pool (one rank) > group (one kind of requirement) > queue (one tenant) > job

// A model has the jobs and the engines of one name.
type model struct {
	name   string
	pools  [ranks]pool
	offers []offer
	// lackLists has each different Lacks with which an engine has offered it.
	lackLists [][]events.Feature
}

// rulesOut reports, for each of the lackLists, whether it contains one of the needs.
func (m *model) rulesOut(needs []events.Feature) []bool {
	ruledOut := make([]bool, len(m.lackLists))
	for i, lacks := range m.lackLists {
		ruledOut[i] = slices.ContainsFunc(needs, func(need events.Feature) bool { return slices.Contains(lacks, need) })
	}
	return ruledOut
}

// noteLacks sorts the waiting jobs into groups again if no engine has had these Lacks, which may tell a group's jobs apart.
func (d *Dispatcher) noteLacks(m *model, lacks []events.Feature) {
	if slices.ContainsFunc(m.lackLists, func(known []events.Feature) bool { return slices.Equal(known, lacks) }) {
		return
	}
	m.lackLists = append(m.lackLists, lacks)
	var jobs []*job
	for r := range ranks {
		jobs = append(jobs, m.pools[r].jobs()...)
	}
	for _, j := range jobs {
		dequeue(j)
	}
	for _, j := range jobs {
		d.enqueue(j)
	}
}

func (m *model) waiting() int { return m.waitingFrom(0) }

// waitingFrom counts the jobs of a rank and of all that are served after it.
func (m *model) waitingFrom(first rank) (count int) {
	for i := first; i < ranks; i++ {
		count += m.pools[i].waiting
	}
	return count
}

// A pool has a model's jobs of one rank. Its tenants share what it gets by weight.
type pool struct {
	model   *model
	rank    rank
	groups  []*group
	waiting int
	// awaitingWarm are the jobs in that state, oldest first.
	awaitingWarm []*job

	accounts map[string]*account
	// floor is the highest usage at which any tenant was given a slot. A tenant
	// that has been idle starts from there, and so cannot save up a claim.
	floor float64
	// peak is the highest usage of any tenant.
	peak float64
	// passedOverAt is when a slot first went to a more urgent job, since the pool last made progress. It is zero if none has.
	passedOverAt time.Time
}

// jobs returns all that wait in the pool.
func (p *pool) jobs() []*job {
	jobs := slices.Clone(p.awaitingWarm)
	for _, g := range p.groups {
		g.queues.Ascend(func(q *queue) bool {
			q.jobs.Ascend(func(j *job) bool {
				jobs = append(jobs, j)
				return true
			})
			return true
		})
	}
	return jobs
}

// A group has those of a pool's jobs that the same engines can take. So a job
// whose engines are full holds up none that could go elsewhere.
type group struct {
	pool *pool
	key  string
	requirement
	// queues has those that are not empty, the one whose tenant has used least first.
	queues *btree.BTreeG[*queue]
	// waiting includes the jobs that wait for a warm engine, which are in no queue.
	waiting int

	// engines are those that the jobs may be given to, as of the fleet's version enginesVersion.
	engines        []*engine
	enginesVersion int
	// capable are the engines that could serve the jobs, whatever their health, and incapableSince is since when none could.
	capable        []*engine
	incapableSince time.Time
}

// A requirement is all of a job that decides which engines can take it.
type requirement struct {
	classRank rank
	// needs are those of a group's first job. The same engines meet those of the others.
	needs     []events.Feature
	origin    schedule.Origin
	failures  int
	suspected bool
	failedOn  []string
}

// A queue has one tenant's jobs in one group.
type queue struct {
	group   *group
	account *account
	jobs    *jobSet
}

// An account is what one tenant has had of a pool.
type account struct {
	pool   *pool
	tenant string
	// usage is in output tokens, divided by the tenant's weight.
	usage float64
	// queues are those that are not empty.
	queues []*queue
}

func usedLess(a, b *queue) bool {
	return cmp.Or(cmp.Compare(a.account.usage, b.account.usage), cmp.Compare(a.account.tenant, b.account.tenant)) < 0
}

// setUsage keeps the account's queues in their groups' order.
func (a *account) setUsage(usage float64) {
	for _, q := range a.queues {
		q.group.queues.Delete(q)
	}
	a.usage = usage
	a.pool.peak = max(a.pool.peak, usage)
	for _, q := range a.queues {
		q.group.queues.ReplaceOrInsert(q)
	}
}

// promptTokenCost is in output tokens. An engine reads a prompt's tokens together, and generates the others one by one.
const promptTokenCost = 0.25

func (d *Dispatcher) charge(a *account, promptTokens, outputTokens int) {
	cost := promptTokenCost*float64(promptTokens) + float64(outputTokens)
	if cost > 0 {
		a.setUsage(a.usage + cost/float64(max(d.weights[a.tenant], 1)))
	}
}

func (d *Dispatcher) modelNamed(name string) *model {
	if i := slices.IndexFunc(d.models, func(m *model) bool { return m.name == name }); i >= 0 {
		return d.models[i]
	}
	m := &model{name: name}
	for r := range ranks {
		m.pools[r] = pool{model: m, rank: r, accounts: map[string]*account{}}
	}
	d.models = append(d.models, m)
	return m
}

func (p *pool) accountOf(tenant string) *account {
	if p.accounts[tenant] == nil {
		p.accounts[tenant] = &account{pool: p, tenant: tenant, usage: p.floor}
	}
	return p.accounts[tenant]
}

func (p *pool) groupFor(j *job) *group {
	wanted := requirement{
		classRank: j.classRank(), origin: j.Retry.Origin,
		failures: j.Retry.Failures, suspected: j.Retry.Suspected, failedOn: j.Retry.FailedOn,
	}
	// The key has the effect of the needs and not their names, of which a tenant could send thousands of combinations.
	key := fmt.Sprint(wanted, p.model.rulesOut(j.Demand.Needs))
	wanted.needs = j.Demand.Needs
	if i := slices.IndexFunc(p.groups, func(g *group) bool { return g.key == key }); i >= 0 {
		return p.groups[i]
	}
	g := &group{pool: p, key: key, requirement: wanted, queues: btree.NewG(treeDegree, usedLess), enginesVersion: -1}
	p.groups = append(p.groups, g)
	return g
}

func (g *group) queueOf(a *account) *queue {
	if i := slices.IndexFunc(a.queues, func(q *queue) bool { return q.group == g }); i >= 0 {
		return a.queues[i]
	}
	q := &queue{group: g, account: a, jobs: newJobSet(servedSooner)}
	a.queues = append(a.queues, q)
	g.queues.ReplaceOrInsert(q)
	return q
}

func (d *Dispatcher) enqueue(j *job) {
	p := &d.modelNamed(j.Model).pools[j.rank()]
	if p.waiting == 0 {
		// What was used while nobody waited was taken from nobody, so all tenants start level.
		p.floor = p.peak
	}
	a := p.accountOf(j.Tenant)
	if a.usage < p.floor {
		a.setUsage(p.floor)
	}
	g := p.groupFor(j)
	j.state, j.queue = queued, g.queueOf(a)
	j.queue.jobs.ReplaceOrInsert(j)
	g.waiting++
	p.waiting++
}

// remove takes a queued job out of the queue, and an empty queue out of its group.
func (q *queue) remove(j *job) {
	q.jobs.Delete(j)
	if q.jobs.Len() == 0 {
		q.group.queues.Delete(q)
		q.account.queues = without(q.account.queues, q)
	}
}

// dequeue takes a job that is queued, or waits for a warm engine, out of the tree.
func dequeue(j *job) {
	g := j.queue.group
	p := g.pool
	if j.state == queued {
		j.queue.remove(j)
	} else {
		p.awaitingWarm = without(p.awaitingWarm, j)
	}
	j.queue = nil
	g.waiting--
	p.waiting--
	if g.waiting == 0 {
		p.groups = without(p.groups, g)
	}
}

func without[T comparable](list []T, unwanted T) []T {
	return slices.DeleteFunc(list, func(element T) bool { return element == unwanted })
}
