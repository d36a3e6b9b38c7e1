// Package pdf reads the text of PDFs. It knows nothing of requests or dialects.
//
// The parser is PDFium, which Chrome uses, compiled to WebAssembly. Each PDF gets a new instance of
// it, with no files, no network and a fixed amount of memory. So a hostile PDF can fail only itself.
package pdf

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"

	"respool/internal/budget"
)

// The limits on one PDF.
const (
	MaxPages  = 500
	maxText   = 4 << 20
	maxMemory = 256 << 20
	maxTime   = 30 * time.Second
)

// The limits on a Reader.
const (
	readsAtOnce = 2
	cacheBytes  = 32 << 20
	// cacheLife is also how long a PDF's text may stay in memory after its response was deleted.
	cacheLife = time.Hour
	// slowLife is shorter, because a PDF may have been too slow only while the machine was busy.
	slowLife = 10 * time.Minute
	// entryBytes is about what a result takes in the cache besides its text.
	entryBytes = 512
	// pageBytes is the size of a string's header, which even an empty page has.
	pageBytes = 16
)

// An Unreadable says why a PDF gives no text. It is a sentence about "it", with no full stop.
type Unreadable string

func (u Unreadable) Error() string { return string(u) }

const (
	errNoText     Unreadable = "it has no text. If it is a scan, run OCR on it, or send its pages as images"
	errPassword   Unreadable = "it is protected by a password. Send a copy that opens without one"
	errEncryption Unreadable = "it is encrypted in a way that respool cannot read. Send a copy that is not encrypted"
	errDamaged    Unreadable = "it is damaged, or is not a PDF"
)

var errSlow = Unreadable(fmt.Sprintf("it takes more than %v to read. Send fewer pages at a time", maxTime))

// A Reader reads PDFs, and remembers the results, because many clients send their whole history with every turn.
// It is safe for concurrent use.
type Reader struct {
	timeLimit time.Duration
	results   *otter.Cache[key, result]
	// turns lets readsAtOnce reads run. Waiting tenants take turns, so that one cannot keep the others out.
	turns     *budget.Pool
	sandboxes *sandboxes
}

// A key includes the tenant, so that a quick reply tells no tenant which PDFs another has sent.
type key struct {
	tenant string
	digest [sha256.Size]byte
}

// A result has pages, or else an Unreadable.
type result struct {
	pages []string
	err   error
}

// NewReader is cheap. The first read compiles PDFium, which takes seconds.
func NewReader() *Reader {
	return &Reader{
		timeLimit: maxTime,
		results: otter.Must(&otter.Options[key, result]{
			MaximumWeight: cacheBytes, Weigher: weigh, ExpiryCalculator: otter.ExpiryWritingFunc(lifeOf),
		}),
		turns:     budget.NewPool(0, budget.Share{Bytes: readsAtOnce, UpTo: 1}),
		sandboxes: newSandboxes(),
	}
}

func lifeOf(entry otter.Entry[key, result]) time.Duration {
	if errors.Is(entry.Value.err, errSlow) {
		return slowLife
	}
	return cacheLife
}

func weigh(_ key, r result) uint32 {
	size := entryBytes
	for _, page := range r.pages {
		size += pageBytes + len(page)
	}
	return uint32(size)
}

// Pages returns the text of each page, which the caller must not change. At least one page has some.
// The error is an Unreadable if the PDF is at fault, and the context's if that ended first.
func (r *Reader) Pages(ctx context.Context, tenant string, file []byte) ([]string, error) {
	id := key{tenant, sha256.Sum256(file)}
	if known, ok := r.results.GetIfPresent(id); ok {
		return known.pages, known.err
	}
	turn := r.turns.Claim(&budget.Client{Tenant: tenant})
	defer turn.Release()
	if err := turn.Await(ctx, 1); err != nil {
		return nil, err
	}
	// Another request may have read the same PDF during the wait.
	if known, ok := r.results.GetIfPresent(id); ok {
		return known.pages, known.err
	}
	pages, err := r.read(ctx, file)
	if _, unreadable := errors.AsType[Unreadable](err); err == nil || unreadable {
		r.results.Set(id, result{pages, err})
	}
	return pages, err
}

func (r *Reader) read(ctx context.Context, file []byte) ([]string, error) {
	box, err := r.sandboxes.take()
	if err != nil {
		return nil, fmt.Errorf("start PDFium: %w", err)
	}
	defer r.sandboxes.giveBack(box)

	// The clock starts here, because neither the wait nor the compilation is the PDF's fault.
	limited, cancel := context.WithTimeout(ctx, r.timeLimit)
	defer cancel()
	pages, err := box.extract(limited, file)
	switch {
	case err == nil:
		return pages, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case limited.Err() != nil:
		return nil, errSlow
	}
	return nil, err
}
