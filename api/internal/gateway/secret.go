package gateway

import (
	"context"
	"crypto/rand"
	"sync/atomic"

	"respool/store"
)

// A secret is a random key that all replicas share through the store. It never changes, so it is read once.
type secret struct{ value atomic.Pointer[[]byte] }

func (s *secret) get(ctx context.Context, from *store.Store, name string) ([]byte, error) {
	if value := s.value.Load(); value != nil {
		return *value, nil
	}
	fresh := make([]byte, 32)
	_, _ = rand.Read(fresh) // never fails
	value, err := from.Secret(ctx, name, fresh)
	if err != nil {
		return nil, err
	}
	s.value.Store(&value)
	return value, nil
}
