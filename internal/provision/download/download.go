// Package download fetches files into respool's cache. It owns where that cache
// is, and the rule that an entry is whole or absent however many processes want
// it and whenever they are killed. It does not choose what to fetch.
package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"respool/internal/wait"
)

const (
	// maxFailures is how many requests may fail, counted from the last one that added to the file.
	maxFailures = 3
	firstDelay  = 200 * time.Millisecond
	// A caching proxy may fetch a whole file before it answers.
	headerTimeout = 5 * time.Minute
	stallTimeout  = time.Minute
)

var errStalled = errors.New("the server stopped sending")

// Request names a file to fetch.
type Request struct {
	URL      string
	Header   http.Header
	Checksum Checksum
	Path     string
	Mode     fs.FileMode // zero means 0644
	Progress io.Writer   // may be nil
}

// StatusError is an answer that is not the content asked for.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
}

// File makes r.Path exist, and uses no network if it does already. It continues
// an earlier partial download, and renames the file into place only once the
// checksum matches.
func File(ctx context.Context, r Request) error {
	if !r.Checksum.valid() {
		return fmt.Errorf("download %s: %q is not a checksum", r.URL, r.Checksum.hex)
	}
	if r.Mode == 0 {
		r.Mode = 0o644
	}
	if err := Once(ctx, r.Path, r.Progress, func() error { return r.fetch(ctx) }); err != nil {
		return fmt.Errorf("download %s: %w", r.URL, err)
	}
	return nil
}

func (r Request) fetch(ctx context.Context) error {
	part, err := os.OpenFile(r.Path+".part", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer part.Close()
	size, err := part.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for {
		resumed := size > 0
		size, err = r.complete(ctx, part, size)
		if err != nil {
			return err
		}
		mismatch := r.Checksum.verify(part, size)
		if mismatch == nil {
			return moveIntoPlace(part, r.Path, r.Mode)
		}
		if !resumed {
			return errors.Join(mismatch, os.Remove(part.Name()))
		}
		// The bytes from earlier may be of another version of the file.
		size = 0
		if err := part.Truncate(0); err != nil {
			return err
		}
	}
}

// complete extends part until the server has no more, and returns its size.
func (r Request) complete(ctx context.Context, part *os.File, size int64) (int64, error) {
	delays := backoff.ExponentialBackOff{InitialInterval: firstDelay, Multiplier: 2, MaxInterval: backoff.DefaultMaxInterval}
	furthest, failures := size, 0
	for {
		err := WithinRateLimit(ctx, r.Progress, func() (err error) {
			size, err = r.extend(ctx, part, size)
			return err
		})
		if err == nil {
			return size, nil
		}
		if size > furthest {
			furthest, failures = size, 0
			delays.Reset()
		}
		failures++
		if failures == maxFailures || permanent(err) {
			return 0, err
		}
		if !wait.For(ctx, delays.NextBackOff()) {
			return 0, ctx.Err()
		}
	}
}

func permanent(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code < 500
	}
	_, disk := errors.AsType[*fs.PathError](err)
	return disk
}

// extend makes one request for the bytes from size on, and returns the size
// that part has afterwards, even on failure.
func (r Request) extend(ctx context.Context, part *os.File, size int64) (int64, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stallTimer := time.AfterFunc(headerTimeout, func() { cancel(errStalled) })
	defer stallTimer.Stop()

	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, nil)
	if err != nil {
		return size, err
	}
	if r.Header != nil {
		req.Header = r.Header.Clone()
	}
	if size > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", size))
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return size, err
	}
	defer resp.Body.Close()

	code := resp.StatusCode
	switch {
	case code == http.StatusRequestedRangeNotSatisfiable && size > 0:
		return size, nil
	case code == http.StatusPartialContent && strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", size)):
		// The body continues the file.
	case code == http.StatusOK:
		// The server ignored the range, and sends the whole file.
		if err := part.Truncate(0); err != nil {
			return size, err
		}
		size = 0
	default:
		return size, NewStatusError(resp)
	}

	total := resp.ContentLength
	if total >= 0 {
		total += size
	}
	meter := newMeter(r.Progress, filepath.Base(r.Path), size, total)
	defer meter.Close()
	n, err := io.Copy(io.MultiWriter(part, meter), stallReader{resp.Body, stallTimer})
	return size + n, err
}

// A stallReader restarts its timer with each read, so the timer fires only if one read hangs.
type stallReader struct {
	io.Reader
	stallTimer *time.Timer
}

func (r stallReader) Read(p []byte) (int, error) {
	r.stallTimer.Reset(stallTimeout)
	return r.Reader.Read(p)
}
