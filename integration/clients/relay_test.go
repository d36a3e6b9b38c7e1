//go:build clients

package clients

import (
	"bufio"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A relay stands between a client and respool, and stops the first stream after
// its first piece of text.
type relay struct {
	// cut runs at that point, with the rest of the stream. The client's connection
	// breaks if it returns an error, and the stream ends cleanly on io.EOF.
	cut func(rest io.Reader) error
	// resumed runs when the client asks for a stream after a cursor.
	resumed func(id string)
}

// start returns the URL for the client.
func (r relay) start(t *testing.T, target string) string {
	to, err := url.Parse(target)
	require.NoError(t, err)
	var done atomic.Bool
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(to)
			// The server closes a request's body once the reply begins, and a transport that
			// is still looking for that body's end would then drop the stream.
			if request.Out.Body != nil {
				body, err := io.ReadAll(request.Out.Body)
				assert.NoError(t, err)
				request.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
		},
		ErrorLog: log.New(t.Output(), "relay: ", 0),
		ModifyResponse: func(reply *http.Response) error {
			if reply.Request.URL.Query().Has("starting_after") {
				r.resumed(path.Base(reply.Request.URL.Path))
			}
			if strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") && !done.Swap(true) {
				reply.Body = &cutBody{Closer: reply.Body, lines: bufio.NewReader(reply.Body), cut: r.cut}
			}
			return nil
		},
	})
	t.Cleanup(server.Close)
	return server.URL
}

// A cutBody passes a stream on, line by line, up to the end of its first text delta.
type cutBody struct {
	io.Closer
	lines *bufio.Reader
	cut   func(io.Reader) error

	pending       []byte
	inText, ended bool
}

func (b *cutBody) Read(p []byte) (int, error) {
	if len(b.pending) == 0 {
		if b.ended {
			return 0, b.cut(b.lines)
		}
		line, err := b.lines.ReadBytes('\n')
		if err != nil {
			return 0, err
		}
		b.pending = line
		b.ended = b.inText && string(line) == "\n"
		b.inText = b.inText || string(line) == "event: response.output_text.delta\n"
	}
	n := copy(p, b.pending)
	b.pending = b.pending[n:]
	return n, nil
}
