package codec

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

// MetadataDigests returns sha256(sha256(key) || value) for each pair of metadata, sorted.
func MetadataDigests(metadata map[string]string) [][]byte {
	var digests [][]byte
	for key, value := range metadata {
		keyDigest := sha256.Sum256([]byte(key))
		pairDigest := sha256.Sum256(append(keyDigest[:], value...))
		digests = append(digests, pairDigest[:])
	}
	slices.SortFunc(digests, bytes.Compare)
	return digests
}
