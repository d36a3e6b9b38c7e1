package memstore

import (
	"context"
	"maps"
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
	expiresAt  time.Time
	newestFold int
}

// RenewLeasesUpTo extends a projector's leases, and takes or gives up partitions to keep its share.
func (s *Store) RenewLeasesUpTo(_ context.Context, owner string, lease time.Duration, newestFold int) ([]store.Lease, error) {
	now := s.now()
	s.projectors[owner] = projector{expiresAt: now.Add(lease), newestFold: newestFold}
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
		if kept < share && p.owner != owner && p.expiresAt.Before(now) {
			*p = partition{owner: owner, epoch: p.epoch + 1, expiresAt: now.Add(lease)}
			kept++
		}
	}
	return s.leasesOf(owner), nil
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
