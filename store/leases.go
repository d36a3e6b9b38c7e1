package store

import (
	"context"
	"errors"
	"hash/crc32"
	"time"

	"respool/internal/foldversion"
)

// Partitions is how many rows the partitions table has.
const Partitions = 16

// PartitionOf hashes a response to its partition.
func PartitionOf(responseID string) int {
	return int(crc32.ChecksumIEEE([]byte(responseID)) % Partitions)
}

// A Lease is the right to write a partition's responses. The epoch rises with
// every change of hands.
type Lease struct {
	Partition int
	Epoch     int64
}

// RenewLeases is RenewLeasesUpTo for a projector that has only the first version of the fold.
func (s *Store) RenewLeases(ctx context.Context, owner string, lease time.Duration) ([]Lease, error) {
	return s.RenewLeasesUpTo(ctx, owner, lease, foldversion.First)
}

// RenewLeasesUpTo extends the leases of a projector that has the fold versions
// up to newestFold, and returns all that it now holds. The projector takes free
// partitions up to an even share, and gives up those beyond it. Its share is
// none while an unfinished response needs a version that it lacks and another
// projector has.
func (s *Store) RenewLeasesUpTo(ctx context.Context, owner string, lease time.Duration, newestFold int) ([]Lease, error) {
	return collect[Lease](ctx, s, `
		WITH beat AS (
			INSERT INTO projectors (name, expires_at, max_fold) VALUES ($1, now() + $2, $4::int)
			ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at, max_fold = excluded.max_fold
		), gone AS (
			DELETE FROM projectors WHERE name IN (
				SELECT name FROM projectors WHERE name <> $1 AND expires_at < now() FOR UPDATE SKIP LOCKED
			)
		), others AS (
			SELECT name, max_fold FROM projectors WHERE name <> $1 AND expires_at >= now()
		), fleet AS (
			SELECT least(min(max_fold), $4) AS oldest, greatest(max(max_fold), $4) AS newest FROM others
		), needed AS MATERIALIZED (
			-- The unfinished responses are scanned only while the projectors' versions differ.
			SELECT CASE WHEN oldest = newest THEN oldest ELSE (
				SELECT coalesce(max((SELECT fold_version FROM responses WHERE id = response_id AND fold_version <= newest)), oldest) FROM live
			) END AS fold FROM fleet
		), share AS (
			-- Those that sort first take the remainder, so that the shares add up.
			SELECT CASE WHEN $4 < (SELECT fold FROM needed) THEN 0 ELSE ($3 + count(*) FILTER (WHERE name > $1)) / (count(*) + 1) END AS size
			FROM others WHERE max_fold >= (SELECT fold FROM needed)
		), mine AS (
			SELECT id FROM partitions WHERE owner = $1 FOR UPDATE
		), free AS (
			SELECT id FROM partitions WHERE owner IS DISTINCT FROM $1 AND expires_at < now() ORDER BY id
			LIMIT greatest((SELECT size FROM share) - (SELECT count(*) FROM mine), 0) FOR UPDATE SKIP LOCKED
		), surplus AS (
			UPDATE partitions SET owner = NULL, epoch = epoch + 1, expires_at = '-infinity'
			WHERE id IN (SELECT id FROM mine ORDER BY id OFFSET (SELECT size FROM share))
		)
		UPDATE partitions SET owner = $1, epoch = epoch + (owner IS DISTINCT FROM $1)::int, expires_at = now() + $2
		WHERE id IN ((SELECT id FROM mine ORDER BY id LIMIT (SELECT size FROM share)) UNION ALL SELECT id FROM free)
		RETURNING id, epoch`, owner, lease, Partitions, newestFold)
}

// CommonFoldVersion returns the newest version of the fold that every projector
// has, and at most limit. A projector that has just died still counts, because it may be restarted.
func (s *Store) CommonFoldVersion(ctx context.Context, limit int) (int, error) {
	var version int
	err := s.pool.QueryRow(ctx, `SELECT least(min(max_fold), $1::int) FROM projectors`, limit).Scan(&version)
	return version, err
}

// AdvanceEpochs gives a projector its leases anew. Once it returns, each commit
// under the old ones has either landed or never will.
func (s *Store) AdvanceEpochs(ctx context.Context, owner string) ([]Lease, error) {
	return collect[Lease](ctx, s, `UPDATE partitions SET epoch = epoch + 1 WHERE owner = $1 RETURNING id, epoch`, owner)
}

// ReleaseLeases frees a projector's partitions at once.
func (s *Store) ReleaseLeases(ctx context.Context, owner string) error {
	return s.exec(ctx, `
		WITH gone AS (DELETE FROM projectors WHERE name = $1)
		UPDATE partitions SET owner = NULL, epoch = epoch + 1, expires_at = '-infinity' WHERE owner = $1`, owner)
}

// ErrShared is for a database that a process on another NATS is using.
var ErrShared = errors.New("another respool is using this database; to share one, give every process the same --nats-url")

// busLock is an advisory lock: exclusive for a process that has its own NATS,
// and shared for a projector on an outside one.
const busLock = 0x726573706f6f6c

// JoinFleet claims the database for projectors that share an outside NATS,
// until release is called.
func (s *Store) JoinFleet(ctx context.Context) (release func(), err error) {
	return s.lockBus(ctx, `SELECT pg_try_advisory_lock_shared($1)`)
}

// TakeSoleCharge claims the database for a process that has its own NATS, until
// release is called. Whoever held a lease before is gone, so all are freed.
func (s *Store) TakeSoleCharge(ctx context.Context) (release func(), err error) {
	if release, err = s.lockBus(ctx, `SELECT pg_try_advisory_lock($1)`); err != nil {
		return nil, err
	}
	err = s.exec(ctx, `
		WITH gone AS (DELETE FROM projectors)
		UPDATE partitions SET owner = NULL, epoch = epoch + 1, expires_at = '-infinity'`)
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (s *Store) lockBus(ctx context.Context, sql string) (func(), error) {
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	release := func() { _ = conn.Close(context.WithoutCancel(ctx)) }
	// Postgres takes a moment to notice that the last holder was killed.
	for range 20 {
		var locked bool
		if err := conn.QueryRow(ctx, sql, busLock).Scan(&locked); err != nil {
			release()
			return nil, err
		}
		if locked {
			return release, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	release()
	return nil, ErrShared
}
