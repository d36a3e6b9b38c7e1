package memstore

import (
	"context"
	"maps"
	"slices"
	"time"

	"respool/store"
)

type partition struct {
	// owner is empty for a partition that was given up.
	owner     string
	epoch     int64
	expiresAt time.Time
}

func (p *partition) release() { *p = partition{epoch: p.epoch + 1} }

type projector struct {
	startedAt  time.Time
	expiresAt  time.Time
	newestFold int
}

// RenewLeasesUpTo extends a projector's leases, and takes or gives up partitions to keep its share.
func (s *Store) RenewLeasesUpTo(_ context.Context, owner string, lease time.Duration, newestFold int) ([]store.Lease, error) {
	now := s.now()
	startedAt := s.projectors[owner].startedAt
	if s.projectors[owner].expiresAt.Before(now) {
		startedAt = now
	}
	s.projectors[owner] = projector{startedAt: startedAt, expiresAt: now.Add(lease), newestFold: newestFold}
	maps.DeleteFunc(s.projectors, func(_ string, p projector) bool { return p.expiresAt.Before(now) })

	share, kept := s.shareOf(owner), 0
	for i := range s.partitions {
		p := &s.partitions[i]
		switch {
		case p.owner != owner:
		case kept < share:
			p.expiresAt = now.Add(lease)
			kept++
		default:
			p.release()
		}
	}
	for i := range s.partitions {
		p := &s.partitions[i]
		if kept < share && p.owner != owner && s.isFree(p) {
			*p = partition{owner: owner, epoch: p.epoch + 1, expiresAt: now.Add(lease)}
			kept++
		}
	}
	return s.leasesOf(owner), nil
}

// isFree reports whether both a partition's lease and its owner have expired.
func (s *Store) isFree(p *partition) bool {
	return p.expiresAt.Before(s.now()) && s.projectors[p.owner].expiresAt.Before(s.now())
}

// HasFreePartition reports whether a renewal could take a partition.
func (s *Store) HasFreePartition(context.Context) (bool, error) {
	return slices.ContainsFunc(s.partitions[:], func(p partition) bool { return s.isFree(&p) }), nil
}

// KeepAlive keeps others from taking a projector's partitions, unless it has resigned or expired.
func (s *Store) KeepAlive(_ context.Context, owner string, lease time.Duration) error {
	p := s.projectors[owner]
	if !p.expiresAt.Before(s.now()) {
		p.expiresAt = s.now().Add(lease)
		s.projectors[owner] = p
	}
	return nil
}

// shareOf divides the partitions among the projectors that can fold what is unfinished.
func (s *Store) shareOf(owner string) int {
	needed := s.neededFold()
	if s.projectors[owner].newestFold < needed {
		return 0
	}
	sharing, sortingLater := 0, 0
	for name, p := range s.projectors {
		if p.newestFold < needed {
			continue
		}
		sharing++
		if name > owner {
			sortingLater++
		}
	}
	return (store.Partitions + sortingLater) / sharing
}

// neededFold is the newest version among the unfinished responses that some projector has.
// The store reads only 1,000 of those that wait, which is more than a simulation has.
func (s *Store) neededFold() int {
	available := 0
	for _, p := range s.projectors {
		available = max(available, p.newestFold)
	}
	needed := 0
	for _, r := range s.live {
		if r.foldVersion <= available {
			needed = max(needed, r.foldVersion)
		}
	}
	return needed
}

func (s *Store) leasesOf(owner string) []store.Lease {
	var leases []store.Lease
	for i, p := range s.partitions {
		if p.owner == owner {
			leases = append(leases, store.Lease{Partition: i, Epoch: p.epoch})
		}
	}
	return leases
}

// AdvanceEpochs raises the epochs of a projector's leases, and returns them.
func (s *Store) AdvanceEpochs(_ context.Context, owner string) ([]store.Lease, error) {
	for i := range s.partitions {
		if s.partitions[i].owner == owner {
			s.partitions[i].epoch++
		}
	}
	return s.leasesOf(owner), nil
}

// ReleaseLeases frees a projector's partitions at once.
func (s *Store) ReleaseLeases(_ context.Context, owner string) error {
	delete(s.projectors, owner)
	for i := range s.partitions {
		if s.partitions[i].owner == owner {
			s.partitions[i].release()
		}
	}
	return nil
}
