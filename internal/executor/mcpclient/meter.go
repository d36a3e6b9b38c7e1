package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

// maxReadBytes bounds all that one task reads. It is far above the limit on a result, because images count here and not there.
const maxReadBytes = 16 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB", maxReadBytes>>20)

// A tier limits how many tasks at once may have read more than a number of bytes.
type tier struct {
	above  int
	tokens chan struct{}
}

// newTiers returns several, so that a few huge or slow replies do not hold up those of a middling size.
// A task takes its tokens in this order, and so cannot wait for a task that waits for it.
func newTiers() []tier {
	return []tier{
		{above: 64 << 10, tokens: make(chan struct{}, 32)},
		{above: 1 << 20, tokens: make(chan struct{}, 8)},
		{above: 4 << 20, tokens: make(chan struct{}, 2)},
	}
}

// A meter counts the bytes that one task reads, after any decompression.
type meter struct {
	task   context.Context
	giveUp context.CancelCauseFunc
	tiers  []tier

	mu   sync.Mutex
	read int
	// held is how many of the tiers it has a token of.
	held int
}

// add waits until the task may have read n more bytes.
func (m *meter) add(n int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.read += n
	if m.read > maxReadBytes {
		// Failing the read is not enough, since the SDK would resume the stream.
		m.giveUp(errTooLarge)
		return errTooLarge
	}
	for m.held < len(m.tiers) && m.read > m.tiers[m.held].above {
		// A token that was taken after release would never be returned.
		if m.task.Err() != nil {
			return context.Cause(m.task)
		}
		select {
		case m.tiers[m.held].tokens <- struct{}{}:
			m.held++
		case <-m.task.Done():
		}
	}
	return nil
}

// release returns the tokens. The task must have ended.
func (m *meter) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, tier := range m.tiers[:m.held] {
		<-tier.tokens
	}
	m.held = 0
}

// readSize keeps a task that waits for a token from having read much more than it may.
const readSize = 32 << 10

// A meteredBody counts a reply's bytes, and tells of a reply that breaks off.
type meteredBody struct {
	io.ReadCloser
	meter     *meter
	noteError func(error)
}

func (b *meteredBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer[:min(len(buffer), readSize)])
	if refusal := b.meter.add(n); refusal != nil {
		return 0, refusal
	}
	if err != nil && !errors.Is(err, io.EOF) {
		b.noteError(err)
	}
	return n, err
}
