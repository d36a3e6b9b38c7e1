package store

import (
	"context"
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

// A Lease is the right to write a partition's responses. The epoch rises
// whenever the partition changes its owner.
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
// none while a response that is running, or is among the 1,000 that have waited
// longest, needs a version that it lacks and another projector has.
func (s *Store) RenewLeasesUpTo(ctx context.Context, owner string, lease time.Duration, newestFold int) ([]Lease, error) {
	return collect[Lease](ctx, s, renewLeasesSQL, owner, lease, Partitions, newestFold)
}

const renewLeasesSQL = `
	WITH beat AS (
		INSERT INTO projectors (name, expires_at, max_fold) VALUES ($1, now() + $2, $4::int)
		ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at, max_fold = excluded.max_fold,
			started_at = CASE WHEN projectors.expires_at >= now() THEN projectors.started_at ELSE now() END
	), gone AS (
		DELETE FROM projectors WHERE name IN (
			SELECT name FROM projectors WHERE name <> $1 AND expires_at < now() FOR UPDATE SKIP LOCKED
		)
	), others AS (
		SELECT name, max_fold FROM projectors WHERE name <> $1 AND expires_at >= now()
	), fleet AS (
		SELECT least(min(max_fold), $4) AS oldest, greatest(max(max_fold), $4) AS newest FROM others
	), needed AS MATERIALIZED (
		-- Responses are read only while the projectors' versions differ. One that is too new for a projector
		-- was accepted before that projector came, so it is at the front of those that wait.
		SELECT CASE WHEN oldest = newest THEN oldest ELSE (
			SELECT coalesce(max((SELECT fold_version FROM responses WHERE id = response_id AND fold_version <= newest)), oldest) FROM (
				SELECT response_id FROM live WHERE running
				UNION ALL
				(SELECT response_id FROM live WHERE NOT running ORDER BY waiting_since LIMIT (SELECT 1000)) -- see concernsSQL
			) front
		) END AS fold FROM fleet
	), share AS (
		-- Those that sort first take the remainder, so that the shares add up.
		SELECT CASE WHEN $4 < (SELECT fold FROM needed) THEN 0 ELSE ($3 + count(*) FILTER (WHERE name > $1)) / (count(*) + 1) END AS size
		FROM others WHERE max_fold >= (SELECT fold FROM needed)
	), mine AS (
		SELECT id FROM partitions WHERE owner = $1 FOR UPDATE
	), free AS (
		-- An owner that is late with its renewal keeps its partitions for as long as KeepAlive keeps its row.
		SELECT id FROM partitions
		WHERE owner IS DISTINCT FROM $1 AND expires_at < now() AND NOT EXISTS (SELECT FROM others WHERE name = owner) ORDER BY id
		LIMIT greatest((SELECT size FROM share) - (SELECT count(*) FROM mine), 0) FOR UPDATE SKIP LOCKED
	), surplus AS (
		UPDATE partitions SET owner = NULL, epoch = epoch + 1, expires_at = '-infinity'
		WHERE id IN (SELECT id FROM mine ORDER BY id OFFSET (SELECT size FROM share))
	)
	UPDATE partitions SET owner = $1, epoch = epoch + (owner IS DISTINCT FROM $1)::int, expires_at = now() + $2
	WHERE id IN ((SELECT id FROM mine ORDER BY id LIMIT (SELECT size FROM share)) UNION ALL SELECT id FROM free)
	RETURNING id, epoch`

// KeepAlive keeps others from taking the partitions of a projector that is too busy to renew its leases. It touches
// no row that a commit locks. It does nothing for a projector that has resigned or expired.
func (s *Store) KeepAlive(ctx context.Context, owner string, lease time.Duration) error {
	return s.exec(ctx, `UPDATE projectors SET expires_at = now() + $2 WHERE name = $1 AND expires_at >= now()`, owner, lease)
}

// HasFreePartition reports whether a renewal could take a partition. It writes nothing, so a standby can ask often.
func (s *Store) HasFreePartition(ctx context.Context) (bool, error) {
	var free bool
	err := s.pool.QueryRow(ctx, `
		SELECT EXISTS (
			SELECT FROM partitions p
			WHERE expires_at < now() AND NOT EXISTS (SELECT FROM projectors WHERE name = p.owner AND expires_at >= now())
		)`).Scan(&free)
	return free, err
}

// CommonFoldVersion returns the newest version of the fold that every projector has. One that has
// stopped counts until another has renewed its leases, because it may be restarted. The result
// is zero if there is no record of any, as after a projector of the first release has stopped.
func (s *Store) CommonFoldVersion(ctx context.Context) (int, error) {
	var version int
	err := s.pool.QueryRow(ctx, `SELECT coalesce(min(max_fold), 0) FROM projectors`).Scan(&version)
	return version, err
}

// AdvanceEpochs raises the epochs of a projector's leases, and returns them. From
// then on, each commit under the old epochs has either landed or never will.
func (s *Store) AdvanceEpochs(ctx context.Context, owner string) ([]Lease, error) {
	return collect[Lease](ctx, s, `UPDATE partitions SET epoch = epoch + 1 WHERE owner = $1 RETURNING id, epoch`, owner)
}

// ReleaseLeases frees a projector's partitions at once. Its row stays for CommonFoldVersion.
func (s *Store) ReleaseLeases(ctx context.Context, owner string) error {
	return s.exec(ctx, `
		WITH gone AS (UPDATE projectors SET expires_at = '-infinity' WHERE name = $1)
		UPDATE partitions SET owner = NULL, epoch = epoch + 1, expires_at = '-infinity' WHERE owner = $1`, owner)
}

// A Holding is the partitions of one projector. The one with an empty
// Projector lists those that nobody holds.
type Holding struct {
	Projector  string `json:"projector"`
	Partitions []int  `json:"partitions"`
}

// Holdings lists who holds which partitions.
func (s *Store) Holdings(ctx context.Context) ([]Holding, error) {
	return collect[Holding](ctx, s, `
		SELECT CASE WHEN greatest(p.expires_at, o.expires_at) >= now() THEN owner ELSE '' END, array_agg(id ORDER BY id)
		FROM partitions p LEFT JOIN projectors o ON name = owner GROUP BY 1 ORDER BY 1`)
}
