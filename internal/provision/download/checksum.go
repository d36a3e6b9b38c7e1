package download

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strings"
)

// Checksum is the digest that a download must have.
type Checksum struct {
	hex     string
	newHash func(size int64) hash.Hash
}

// SHA256 expects a SHA-256 digest, in hexadecimal.
func SHA256(digest string) Checksum {
	return Checksum{strings.ToLower(digest), func(int64) hash.Hash { return sha256.New() }}
}

// GitBlob expects a git object id, which is all that a model hub publishes for
// small files.
func GitBlob(id string) Checksum {
	return Checksum{strings.ToLower(id), func(size int64) hash.Hash {
		h := sha1.New()
		fmt.Fprintf(h, "blob %d\x00", size)
		return h
	}}
}

func (c Checksum) valid() bool {
	digest, err := hex.DecodeString(c.hex)
	return err == nil && c.newHash != nil && len(digest) == c.newHash(0).Size()
}

func (c Checksum) verify(r io.ReaderAt, size int64) error {
	h := c.newHash(size)
	if _, err := io.Copy(h, io.NewSectionReader(r, 0, size)); err != nil {
		return err
	}
	if got := hex.EncodeToString(h.Sum(nil)); got != c.hex {
		return fmt.Errorf("checksum mismatch: got %s, want %s", got, c.hex)
	}
	return nil
}
