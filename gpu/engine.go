// Package gpu is the HTTP client of inference engines: it builds their requests,
// allowing for each kind's quirks, and emits their replies as raw deltas. It decides no status.
package gpu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"respool/events"
	"respool/internal/chatstream"
	"respool/internal/tracing"
)

// Config describes one OpenAI-compatible engine.
type Config struct {
	// URL may end in /v1 or not, and may leave out http://.
	URL string
	Key string
	// Slots overrides what the engine reports.
	Slots int
	// Timeout is how long the engine may go without output during a generation.
	Timeout time.Duration
	// Parsers maps a model to its raw format. The empty name stands for the rest.
	Parsers map[string]string
	// Aliases maps the engine's name for a model to those that it is served under instead.
	Aliases map[string][]string
	// NoSharedCache is for an engine that cannot keep tenants apart in its prompt cache. It
	// turns that cache off if a request can, and reports no cached tokens.
	NoSharedCache bool
}

// An Engine is safe for concurrent use.
type Engine struct {
	config Config
	root   *url.URL
	client *http.Client
	// reportsPerModel is set if the last probe found an engine that loads its models on demand, and reports on each by itself.
	reportsPerModel atomic.Bool
	// retryAt is the latest time that a busy reply has asked for. It is nil until one has.
	retryAt atomic.Pointer[time.Time]
}

// New checks the configuration. It does not contact the engine.
func New(config Config) (*Engine, error) {
	root, err := parseRoot(config.URL)
	if err != nil {
		return nil, err
	}
	config.Key = strings.TrimSpace(config.Key)
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		MaxIdleConnsPerHost: 1024,
		// Shorter than the five seconds after which uvicorn and llama-server
		// close an idle connection, so that no request races with that.
		IdleConnTimeout:    4 * time.Second,
		DisableCompression: true,
		// A fast engine fills the default of 4 KiB with 25 tokens.
		ReadBufferSize: 16 << 10,
	}
	return &Engine{config: config, root: root, client: &http.Client{Transport: transport}}, nil
}

func parseRoot(raw string) (*url.URL, error) {
	text := strings.TrimSpace(raw)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	root, err := url.Parse(text)
	if err != nil || root.Host == "" || (root.Scheme != "http" && root.Scheme != "https") {
		return nil, fmt.Errorf("the engine's URL %q should look like http://127.0.0.1:8000", raw)
	}
	for _, suffix := range []string{"/chat/completions", "/models", "/v1"} {
		root.Path = strings.TrimSuffix(strings.TrimRight(root.Path, "/"), suffix)
	}
	root.RawPath = ""
	return root, nil
}

// String names the engine in logs, without credentials.
func (e *Engine) String() string { return e.root.Scheme + "://" + e.root.Host + e.root.Path }

// Format returns the raw format that a model is configured with, or "" if the engine parses its output.
func (e *Engine) Format(model events.Model) string {
	return cmp.Or(e.config.Parsers[model.Name], e.config.Parsers[model.SourceName()], e.config.Parsers[""])
}

// open sends a POST, or a GET if body is nil. The path may have a query. A status other than 200 comes
// back as a *chatstream.StatusError.
func (e *Engine) open(ctx context.Context, path string, body []byte, header http.Header) (*http.Response, error) {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	target := *e.root
	path, query, _ := strings.Cut(path, "?")
	target.Path += path
	target.RawQuery = strings.Trim(target.RawQuery+"&"+query, "&")
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	if e.config.Key != "" {
		request.Header.Set("Authorization", "Bearer "+e.config.Key)
	}
	tracing.Inject(ctx, request.Header)
	reply, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 64<<10)) // the status says enough if this fails
		failure := chatstream.ParseError(reply.StatusCode, text)
		failure.RetryAfter = parseRetryAfter(reply.Header, time.Now())
		return nil, failure
	}
	return reply, nil
}

// call makes a request as open does, and decodes its JSON into reply unless that is nil.
func (e *Engine) call(ctx context.Context, path string, body []byte, reply any) error {
	_, err := e.callForHeader(ctx, path, body, reply)
	return err
}

// callForHeader is call, and also returns the reply's header.
func (e *Engine) callForHeader(ctx context.Context, path string, body []byte, reply any) (http.Header, error) {
	response, err := e.open(ctx, path, body, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, 256<<20))
	if err != nil || reply == nil {
		return response.Header, err
	}
	if err := json.Unmarshal(data, reply); err != nil {
		return nil, fmt.Errorf("the reply to %s is %w: %w", path, errUnreadable, err)
	}
	return response.Header, nil
}

var errUnreadable = errors.New("not what an engine sends")

// isOutage reports whether an error of call means that the engine did not answer at all.
func isOutage(err error) bool {
	return err != nil && statusOf(err) == 0 && !errors.Is(err, errUnreadable)
}

func isDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// statusOf returns the HTTP status of an engine's error, or zero for any other error.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*chatstream.StatusError](err); ok {
		return failure.Status
	}
	return 0
}
