package mcpclient

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"

	"respool/internal/tracing"
)

const (
	connectTimeout = 10 * time.Second
	maxHeaderBytes = 64 << 10
	maxRedirects   = 5
	// maxErrorBody is how much of an HTTP error is read. A longer one is not quoted, since the cut might split a credential.
	maxErrorBody = 16 << 10
)

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// A notAllowedError is for a URL that is not under the allow list.
type notAllowedError struct{ url *url.URL }

func (e notAllowedError) Error() string {
	return fmt.Sprintf("%s is not under any --mcp-allow URL", shown(e.url))
}

// shown leaves out the parts of a URL that may be credentials.
func shown(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// checkRedirect follows only a redirect that asks for the same request elsewhere, which means that it has not been carried out.
// Any other is handed to the SDK as the reply. RoundTrip checks where a redirect leads.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if next.Method != earlier[0].Method || len(earlier) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// RoundTrip makes the session an http.RoundTripper. Every exchange passes here, each hop of a redirect included.
func (s *session) RoundTrip(exchange *http.Request) (*http.Response, error) {
	sent := requestOf(exchange)
	s.record.update(func() {
		// If this is a redirect's hop, what the last one met no longer counts.
		sent.mayHaveArrived, sent.status, sent.errorBody = false, 0, nil
		sent.hasSession = exchange.Header.Get("Mcp-Session-Id") != ""
	})
	noteError := func(err error) { s.record.update(func() { sent.err = err }) }

	reply, err := s.send(exchange, func() { s.record.update(func() { sent.mayHaveArrived = true }) })
	if err != nil {
		noteError(err)
		return nil, err
	}
	var errorBody []byte
	if reply.StatusCode >= http.StatusMultipleChoices {
		errorBody = takeErrorBody(reply)
	} else {
		reply.Body = &meteredBody{ReadCloser: reply.Body, meter: s.meter, noteError: noteError}
	}
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")) // the SDK refuses a reply that has none
	s.record.update(func() { sent.status, sent.mediaType, sent.errorBody = reply.StatusCode, mediaType, errorBody })
	return reply, nil
}

func (s *session) send(exchange *http.Request, onConnection func()) (*http.Response, error) {
	if !s.config.Allow.Allows(exchange.URL) {
		return nil, notAllowedError{exchange.URL}
	}
	ctx, cancel := context.WithCancel(exchange.Context())
	context.AfterFunc(s.life, cancel)
	out := exchange.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { onConnection() }}))
	// With this, net/http would send a request that has an Idempotency-Key again when a kept connection breaks.
	out.GetBody = nil
	// After a redirect, this has the earlier URL's query.
	out.Header.Del("Referer")
	// The SDK tells only a connection of its own which version was agreed, and not a wire.
	if version := s.record.version(); version != "" {
		out.Header.Set("Mcp-Protocol-Version", version)
	}
	tracing.Inject(s.task, out.Header)
	if s.staysInEntry(exchange) {
		s.credentials.addTo(out)
	} else {
		s.credentials.removeFrom(out)
	}
	reply, err := s.transport.RoundTrip(out)
	if err == nil {
		// The next hop of a redirect finds the earlier ones through this.
		reply.Request = exchange
	}
	return reply, err
}

// staysInEntry reports whether an exchange, and every redirect that led to it, is under the server's own entry of the allow list.
func (s *session) staysInEntry(exchange *http.Request) bool {
	if !s.config.Allow.SameEntry(s.credentials.endpoint, exchange.URL) {
		return false
	}
	return exchange.Response == nil || s.staysInEntry(exchange.Response.Request)
}

// takeErrorBody returns the body of a reply that is no success, or nil if it is long or breaks off. The SDK then reads the same.
func takeErrorBody(reply *http.Response) []byte {
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxErrorBody+1))
	_ = reply.Body.Close()
	if err != nil || len(body) > maxErrorBody {
		body = nil
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return body
}
