package mcpclient

import (
	"context"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// A request is what is known of one message to the server. The SDK's errors do not tell as much.
type request struct {
	// method is empty for the opening of an event stream.
	method string
	id     jsonrpc.ID
	// hasSession says that it named a session.
	hasSession bool
	// mayHaveArrived is set from the moment that it has a connection.
	mayHaveArrived bool
	// err is why it got no HTTP reply that could be used, or why that reply broke off.
	err error

	// status, mediaType and errorBody describe the HTTP reply. The body is kept only if the status is an error, and it is short.
	status    int
	mediaType string
	errorBody []byte
	// answer is the JSON-RPC response, if one came.
	answer *jsonrpc.Response
}

func (r request) mayBeRunning() bool {
	return r.mayHaveArrived && r.answer == nil && r.status < http.StatusBadRequest
}

// A record keeps the requests of a session that explain how its task ended. The SDK's goroutines write to it too.
type record struct {
	mu sync.Mutex
	// latestRequest, latestCall and latestDiscovery are nil until there is one.
	latestRequest, latestCall, latestDiscovery *request
	// agreedVersion is the result of "initialize". It stays empty with a server that has no handshake.
	agreedVersion string
}

type requestKey struct{}

// begin notes a new request, and returns a context in which its HTTP exchange finds it.
func (r *record) begin(ctx context.Context, method string, id jsonrpc.ID) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latestRequest = &request{method: method, id: id}
	switch method {
	case methodCall:
		r.latestCall = r.latestRequest
	case methodDiscover:
		r.latestDiscovery = r.latestRequest
	}
	return context.WithValue(ctx, requestKey{}, r.latestRequest)
}

// requestOf returns the request that an HTTP exchange sends. For any other exchange it returns one that nobody reads.
func requestOf(exchange *http.Request) *request {
	sent, _ := exchange.Context().Value(requestKey{}).(*request)
	// The SDK resumes a stream in its call's context. A refusal of that must not be taken for a refusal of the call.
	isResumption := exchange.Header.Get("Last-Event-ID") != ""
	if sent == nil || isResumption {
		return &request{}
	}
	return sent
}

// noteAnswer keeps the response to the latest request, and returns that request's method. It ignores any other response.
func (r *record) noteAnswer(response jsonrpc.Response) (method string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The SDK makes up a response for a stream that ends early. Its error is of another type than a server's.
	_, isServersError := response.Error.(*jsonrpc.Error) //nolint:errorlint // a server's error is not wrapped
	latest := r.latestRequest
	if latest == nil || latest.id != response.ID || latest.answer != nil || (response.Error != nil && !isServersError) {
		return ""
	}
	latest.answer = &response
	return latest.method
}

// update changes a request under the lock.
func (r *record) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *record) restore(earlier request) { r.update(func() { r.latestRequest = &earlier }) }

func (r *record) forget() {
	r.update(func() { r.latestRequest, r.latestCall, r.latestDiscovery = nil, nil, nil })
}

// latest returns a copy of the latest request, or the zero value.
func (r *record) latest() request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return copyOf(r.latestRequest)
}

// call returns a copy of the latest tools/call, or the zero value.
func (r *record) call() request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return copyOf(r.latestCall)
}

// wasDiscoveryIgnored reports whether the server took server/discover with a status of success, and gave no answer.
func (r *record) wasDiscoveryIgnored() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := copyOf(r.latestDiscovery)
	return asked.answer == nil && asked.status >= http.StatusOK && asked.status < http.StatusMultipleChoices
}

func copyOf(r *request) request {
	if r == nil {
		return request{}
	}
	return *r
}

func (r *record) version() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.agreedVersion
}
