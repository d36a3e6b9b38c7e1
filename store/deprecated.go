package store

import "context"

// Linger is EraseDelay.
//
// Deprecated: Use [EraseDelay].
const Linger = EraseDelay

// ConversationTurn is ConversationLock.
//
// Deprecated: Use [ConversationLock].
type ConversationTurn = ConversationLock

// Hide is SoftDelete.
//
// Deprecated: Use [Store.SoftDelete].
func (s *Store) Hide(ctx context.Context, tenant, id string) error {
	return s.SoftDelete(ctx, tenant, id)
}

// Hold is PostponeErasure.
//
// Deprecated: Use [Store.PostponeErasure].
func (s *Store) Hold(ctx context.Context, ids []string) error { return s.PostponeErasure(ctx, ids) }

// JoinFleet is LockShared.
//
// Deprecated: Use [Store.LockShared].
func (s *Store) JoinFleet(ctx context.Context) (release func(), err error) { return s.LockShared(ctx) }

// TakeSoleCharge is LockExclusive.
//
// Deprecated: Use [Store.LockExclusive].
func (s *Store) TakeSoleCharge(ctx context.Context) (release func(), err error) {
	return s.LockExclusive(ctx)
}
