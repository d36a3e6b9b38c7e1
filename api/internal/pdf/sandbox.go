package pdf

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// sandboxes keeps the idle sandboxes, and the machine code that all of them share.
type sandboxes struct {
	code wazero.CompilationCache

	// mu is also held while a sandbox is made, so that PDFium is compiled only once.
	mu   sync.Mutex
	idle []*sandbox
}

func newSandboxes() *sandboxes { return &sandboxes{code: wazero.NewCompilationCache()} }

func (s *sandboxes) take() (*sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.idle) - 1
	if last < 0 {
		return newSandbox(s.code)
	}
	box := s.idle[last]
	s.idle = s.idle[:last]
	return box, nil
}

func (s *sandboxes) giveBack(box *sandbox) {
	if box.interrupted {
		_ = box.instances.Close() // it fails only if it is closed already
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, box)
}

// A sandbox is a WebAssembly runtime that runs one instance of PDFium at a time.
//
// Reads do not share a runtime, because go-pdfium takes one context for a whole runtime,
// and that context both stops an instance and gives it its memory.
type sandbox struct {
	instances pdfium.Pool
	// interrupt stops the running instance, and every later one.
	interrupt   context.CancelFunc
	interrupted bool
	memory      memory
}

func newSandbox(code wazero.CompilationCache) (*sandbox, error) {
	box := &sandbox{}
	allocate := func(_, _ uint64) experimental.LinearMemory { return &box.memory }
	ctx := experimental.WithMemoryAllocator(context.Background(), experimental.MemoryAllocatorFunc(allocate))
	ctx, box.interrupt = context.WithCancel(ctx)
	runtime := wazero.NewRuntimeConfig().
		WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling).
		WithCompilationCache(code).
		WithCloseOnContextDone(true)
	var err error
	box.instances, err = webassembly.Init(webassembly.Config{
		Context: ctx, RuntimeConfig: runtime, MaxTotal: 1,
		// The defaults would give PDFium the host's files, and let it write to the server's log.
		FSConfig: wazero.NewFSConfig(), Stdout: io.Discard, Stderr: io.Discard,
	})
	return box, err
}

// extract reads a PDF in a new instance, until ctx ends.
func (box *sandbox) extract(ctx context.Context, file []byte) ([]string, error) {
	// The memory is outside Go's heap, so that it never has to be copied to grow, and is returned as soon as the read ends.
	mapped, err := unix.Mmap(-1, 0, maxMemory, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("map PDFium's memory: %w", err)
	}
	defer unix.Munmap(mapped) //nolint:errcheck // it fails only for memory that was not mapped
	box.memory = memory{mapped: mapped}

	instance, err := box.instances.GetInstanceWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("start an instance of PDFium: %w", err)
	}
	// Unlike Close, Kill runs none of PDFium's code, which the PDF may have corrupted.
	defer instance.Kill() //nolint:errcheck // it fails only if the instance is closed already

	disarm := context.AfterFunc(ctx, box.interrupt)
	pages, err := readPages(instance, file)
	box.interrupted = !disarm()
	if box.memory.exhausted {
		// PDFium may have gone on without the part that did not fit, so even a success cannot be trusted.
		return nil, Unreadable(fmt.Sprintf("it takes more than %d MiB of memory to read", maxMemory>>20))
	}
	return pages, err
}

// memory is all the memory of one instance.
type memory struct {
	mapped    []byte
	exhausted bool
}

// Reallocate returns nil to refuse.
func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.mapped)) {
		m.exhausted = true
		return nil
	}
	return m.mapped[:size]
}

// Free has nothing to do, because extract unmaps the memory.
func (m *memory) Free() {}
