package events

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

// CallIDSet is a set of call ids. It is stored with each response of a chain, so it keeps only four bytes
// of each id's digest. It may therefore, very rarely, contain an id that was never added.
// A full set contains every id, so that it stops growing with the history.
type CallIDSet []byte

const (
	callIDDigestSize = 4
	// maxCallIDs is the number of ids at which a set is full.
	maxCallIDs = 256
)

func (s CallIDSet) isFull() bool { return len(s) >= maxCallIDs*callIDDigestSize }

// Add adds the call ids of items.
func (s *CallIDSet) Add(items []Item) {
	for _, item := range items {
		if item.Type.IsCall() && !s.isFull() {
			*s = append(*s, callIDDigest(item.CallID)...)
		}
	}
}

// Contains reports whether the id is in the set.
func (s CallIDSet) Contains(id string) bool {
	if s.isFull() {
		return true
	}
	want := callIDDigest(id)
	for digest := range slices.Chunk(s, callIDDigestSize) {
		if bytes.Equal(digest, want) {
			return true
		}
	}
	return false
}

func callIDDigest(id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return sum[:callIDDigestSize]
}
