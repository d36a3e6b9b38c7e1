package store

import "context"

// A Tenant is what an operator has set for one tenant.
type Tenant struct {
	Name string `json:"name"`
	// Weight is its share of the engines' tokens, relative to other tenants.
	Weight int `json:"weight"`
	// MaxQueue is how many of its responses may wait in one queue. Zero leaves the limit to the API.
	MaxQueue int `json:"max_queue,omitzero"`
	// AllowPriority says that it gets the priority tier when it asks for it.
	AllowPriority bool `json:"allow_priority"`
}

// DefaultTenant returns the settings of a tenant for which nothing has been set.
func DefaultTenant(name string) Tenant { return Tenant{Name: name, Weight: 1, AllowPriority: true} }

// Tenants lists, by name, the tenants for which something has been set.
func (s *Store) Tenants(ctx context.Context) ([]Tenant, error) {
	return collect[Tenant](ctx, s, `SELECT name, weight, coalesce(max_queue, 0), allow_priority FROM tenants ORDER BY name`)
}

// A TenantChange has new values for some fields of a Tenant. A nil field is left as it is.
type TenantChange struct {
	Weight        *int
	MaxQueue      *int
	AllowPriority *bool
}

// SetTenant changes a tenant's settings, and returns all of them.
func (s *Store) SetTenant(ctx context.Context, name string, change TenantChange) (Tenant, error) {
	t := DefaultTenant(name)
	err := s.pool.QueryRow(ctx, `
		INSERT INTO tenants AS t (name, weight, max_queue, allow_priority)
		VALUES ($1, coalesce($2::int, $5), nullif($3::int, 0), coalesce($4::bool, $6))
		ON CONFLICT (name) DO UPDATE SET
			weight = coalesce($2, t.weight),
			max_queue = nullif(coalesce($3, t.max_queue), 0),
			allow_priority = coalesce($4, t.allow_priority)
		RETURNING weight, coalesce(max_queue, 0), allow_priority`,
		name, change.Weight, change.MaxQueue, change.AllowPriority, t.Weight, t.AllowPriority,
	).Scan(&t.Weight, &t.MaxQueue, &t.AllowPriority)
	return t, err
}

const countWaitingSQL = `SELECT count(*) FROM live WHERE queue_tenant = $1 AND model = $2 AND background = $3 AND NOT running`

// CountWaiting counts the responses in one of a tenant's queues that no run has taken. It reads no other response.
func (s *Store) CountWaiting(ctx context.Context, tenant, model string, background bool) (count int, err error) {
	err = s.pool.QueryRow(ctx, countWaitingSQL, tenant, model, background).Scan(&count)
	return count, err
}

// A TenantQueue is one tenant's part of a Queue.
type TenantQueue struct {
	Tenant string `json:"tenant"`
	Queue
}

// TenantQueues lists those that are not empty. It leaves out the responses that an API of the first release accepted.
func (s *Store) TenantQueues(ctx context.Context) ([]TenantQueue, error) {
	return collect[TenantQueue](ctx, s, `
		SELECT queue_tenant, model, background, count(*) FILTER (WHERE NOT running), count(*) FILTER (WHERE running),
			coalesce(extract(epoch FROM now() - min(waiting_since) FILTER (WHERE NOT running)), 0)::float8
		FROM live WHERE queue_tenant IS NOT NULL GROUP BY 1, 2, 3 ORDER BY 1, 2, 3`)
}
