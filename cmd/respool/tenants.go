package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"respool/cmd/respool/internal/app"
	"respool/internal/apikey"
	"respool/internal/report"
	"respool/store"
)

// maxWeight is also a constraint of the table tenants.
const maxWeight = 1000

type tenantsCommand struct {
	app.Storage
	List listTenantsCommand `cmd:"" help:"List the tenants that have keys or settings."`
	Set  setTenantCommand   `cmd:"" help:"Change a tenant's settings. Running servers follow within two seconds."`
}

type listTenantsCommand struct{}

func (*listTenantsCommand) Run(ctx context.Context, tenants *tenantsCommand) error {
	return tenants.With(ctx, app.Existing, func(s *store.Store) error {
		settings, err := s.Tenants(ctx)
		if err != nil {
			return err
		}
		keys, err := s.Keys(ctx)
		if err != nil {
			return err
		}
		return report.Tenants(os.Stdout, settings, keys)
	})
}

// The flags read no variables: RESPOOL_MAX_QUEUE is the API's limit for all tenants.
type setTenantCommand struct {
	Name     string `arg:"" help:"The tenant, as in keys create. It needs no key yet."`
	Weight   *int   `env:"-" placeholder:"N" help:"Its share of the engines' tokens beside other tenants, from 1 to 1000. At first 1."`
	MaxQueue *int   `env:"-" placeholder:"N" help:"How many of its responses may wait in each queue. 0, as at first, leaves that to the API's --max-queue."`
	Priority *bool  `env:"-" negatable:"" help:"Whether it gets the priority tier when it asks for it. At first it does."`
}

func (c *setTenantCommand) check() error {
	switch {
	case c.Weight == nil && c.MaxQueue == nil && c.Priority == nil:
		return errors.New("there is nothing to set; give --weight, --max-queue, --priority or --no-priority")
	case c.Weight != nil && (*c.Weight < 1 || *c.Weight > maxWeight):
		return fmt.Errorf("--weight must be between 1 and %d, not %d", maxWeight, *c.Weight)
	case c.MaxQueue != nil && (*c.MaxQueue < 0 || *c.MaxQueue > math.MaxInt32):
		return fmt.Errorf("--max-queue must be between 0 and %d, not %d", math.MaxInt32, *c.MaxQueue)
	}
	return nil
}

func (c *setTenantCommand) Run(ctx context.Context, tenants *tenantsCommand) error {
	name, err := apikey.TenantName(c.Name)
	if err != nil {
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	return tenants.With(ctx, app.Migrated, func(s *store.Store) error {
		tenant, err := s.SetTenant(ctx, name, store.TenantChange{Weight: c.Weight, MaxQueue: c.MaxQueue, AllowPriority: c.Priority})
		if err != nil {
			return fmt.Errorf("store the tenant's settings: %w", err)
		}
		keys, err := s.Keys(ctx)
		if err != nil {
			return err
		}
		return report.Tenant(os.Stdout, tenant, keys)
	})
}
