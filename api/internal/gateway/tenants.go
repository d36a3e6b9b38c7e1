package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"respool/store"
)

// tenantsAge is how long the tenants' settings are cached.
const tenantsAge = time.Second

type cachedTenants struct {
	byName map[string]store.Tenant
	readAt time.Time
}

// settingsOf returns what the operator has set for a tenant.
func (g *Gateway) settingsOf(ctx context.Context, tenant string) (store.Tenant, error) {
	cached := g.tenants.Load()
	if cached == nil || time.Since(cached.readAt) >= tenantsAge {
		cached = &cachedTenants{byName: map[string]store.Tenant{}, readAt: time.Now()}
		list, err := g.Store.Tenants(ctx)
		if err != nil {
			return store.Tenant{}, fmt.Errorf("read the tenants' settings: %w", err)
		}
		for _, settings := range list {
			cached.byName[settings.Name] = settings
		}
		g.tenants.Store(cached)
	}
	if settings, ok := cached.byName[tenant]; ok {
		return settings, nil
	}
	return store.DefaultTenant(tenant), nil
}

// saltBytes is the length of a salt, which is enough that nobody can guess one.
const saltBytes = 16

// cacheSalt returns the tenant's salt for engines' caches. It is the same on every replica, and no client can derive it.
func (g *Gateway) cacheSalt(ctx context.Context, tenant string) (string, error) {
	key, err := g.saltKey.get(ctx, g.Store, "cache_salt")
	if err != nil {
		return "", fmt.Errorf("read the key for cache salts: %w", err)
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(tenant))
	return hex.EncodeToString(mac.Sum(nil)[:saltBytes]), nil
}
