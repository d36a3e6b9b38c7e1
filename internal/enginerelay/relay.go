// Package enginerelay stands between respool and an engine, and breaks the engine's
// stream after a chosen chunk, as a lost connection would.
package enginerelay

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"respool/internal/sse"
)

// maxRecorded is the most bytes of chunks that a Recording keeps. Later chunks are counted, and kept empty.
const maxRecorded = 16 << 20

// endWait is how long an engine may go on with a stream that is being broken.
const endWait = 300 * time.Millisecond

var errBroken = errors.New("the relay broke the stream")

// A Relay passes every request on to one engine. It listens on loopback, and adds no credentials.
type Relay struct {
	// URL stands for the engine's.
	URL string

	server    *http.Server
	transport *http.Transport

	mu        sync.Mutex
	recording *Recording
}

// Start listens on a free port. Requests' paths are added to that of engine.
func Start(engine *url.URL) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{URL: "http://" + listener.Addr().String(), recording: &Recording{}}
	// Engines close idle connections early, and a request that raced with that would look like one more break.
	r.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, DisableKeepAlives: true}
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Rewrite:        func(request *httputil.ProxyRequest) { request.SetURL(engine) },
		Transport:      r.transport,
		ModifyResponse: r.watch,
		ErrorLog:       quiet,
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// By default the server closes a request's body when its reply starts. If a quick engine
		// answers before the proxy has read to the end of that body, the proxy would drop the stream.
		_ = http.NewResponseController(w).EnableFullDuplex() // this server's connections all support it
		proxy.ServeHTTP(w, request)
	})
	r.server = &http.Server{Handler: handler, ErrorLog: quiet, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = r.server.Serve(listener) }() // it ends with Close
	return r, nil
}

// Close ends every connection.
func (r *Relay) Close() {
	_ = r.server.Close()
	r.transport.CloseIdleConnections()
}

// Record starts a new recording, which the streams that begin from here on add to. The stream
// that brings its chunk number breakAfter, counted from 1, is broken right after it. Zero breaks none.
func (r *Relay) Record(breakAfter int) *Recording {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recording = &Recording{breakAfter: breakAfter}
	return r.recording
}

func (r *Relay) watch(reply *http.Response) error {
	if !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	reply.Body = &stream{Closer: reply.Body, lines: sse.NewLineScanner(reply.Body, sse.MaxEvent), recording: r.recording}
	// Line ends are rewritten, so the length may change.
	reply.ContentLength = -1
	reply.Header.Del("Content-Length")
	return nil
}

// A Recording is the chunks that have passed. A chunk is one server-sent event with data.
type Recording struct {
	breakAfter int

	mu     sync.Mutex
	chunks []string
	size   int
}

// Chunks returns each chunk as it was sent, with "data:" and its line ends.
func (r *Recording) Chunks() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.chunks)
}

// Broke reports whether the chunk to break after has come.
func (r *Recording) Broke() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.breakAfter > 0 && len(r.chunks) >= r.breakAfter
}

// add reports whether the stream is to break after this chunk.
func (r *Recording) add(chunk string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.size += len(chunk)
	if r.size > maxRecorded {
		chunk = ""
	}
	r.chunks = append(r.chunks, chunk)
	return len(r.chunks) == r.breakAfter
}

// A stream is a reply's body, read one line at a time so that nothing after the break gets through.
type stream struct {
	io.Closer
	lines     *bufio.Scanner
	recording *Recording
	// chunk is the data lines of the event that is being read.
	chunk  strings.Builder
	unread bytes.Buffer
	broken bool
}

func (s *stream) Read(p []byte) (int, error) {
	if s.unread.Len() > 0 {
		return s.unread.Read(p)
	}
	if s.broken {
		s.awaitEnd()
		return 0, errBroken
	}
	if !s.lines.Scan() {
		return 0, cmp.Or(s.lines.Err(), io.EOF)
	}
	line := s.lines.Text() + "\n"
	switch {
	case strings.HasPrefix(line, "data:") && s.chunk.Len() < maxRecorded:
		s.chunk.WriteString(line)
	case line == "\n" && s.chunk.Len() > 0:
		s.broken = s.recording.add(s.chunk.String() + line)
		s.chunk.Reset()
	}
	s.unread.WriteString(line)
	return s.unread.Read(p)
}

// awaitEnd lets a quick engine finish before the relay hangs up on it. Ollama 0.24 can
// stop serving for good if its client leaves just as a generation ends.
func (s *stream) awaitEnd() {
	hangUp := time.AfterFunc(endWait, func() { _ = s.Close() })
	defer hangUp.Stop()
	for s.lines.Scan() {
		_ = s.lines.Bytes() // nothing after the break is passed on
	}
}
