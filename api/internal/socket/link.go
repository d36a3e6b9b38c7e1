package socket

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"respool/api/internal/dialect"
	"respool/api/internal/memory"
	"respool/api/internal/request"
	"respool/events"
	"respool/internal/budget"
)

const (
	// readTimeout is how long a client may take to send a message that it has begun.
	readTimeout = 2 * time.Minute
	// pongTimeout is how long a ping waits for its answer before the next may be sent.
	pongTimeout = 30 * time.Second
)

// A link is a socket's connection. Its timeouts are deadlines of the TCP connection, because
// the library closes the connection when a context ends, and the client then never learns why.
type link struct {
	ws     *websocket.Conn
	tcp    net.Conn
	memory *memory.Duplex
	// sending is full while a message or a pong is written.
	sending chan struct{}
	// writing keeps a pong apart from the library's own pings and its close frame, each of which is one Write.
	writing sync.Mutex
}

// upgrade answers a handshake. If that is not valid, the client has had an HTTP error, and ok is false.
func upgrade(w http.ResponseWriter, r *http.Request, memoryBudget *memory.Budget, tenant string) (l *link, ok bool) {
	l = &link{sending: make(chan struct{}, 1)}
	stopReading := func() { _ = l.tcp.SetReadDeadline(time.Now()) } // fails only if the connection is closed
	stopWriting := func() { _ = l.tcp.SetWriteDeadline(time.Now()) }
	l.memory = memoryBudget.OpenDuplex(tenant, stopReading, stopWriting)
	// The API has checked the origin already, as it does on every route.
	ws, err := websocket.Accept(hijacker{w, l}, r, &websocket.AcceptOptions{InsecureSkipVerify: true, OnPingReceived: l.pong})
	if err != nil {
		return nil, false
	}
	ws.SetReadLimit(-1) // receive applies the limit, so that the client gets an error that names it
	l.ws = ws
	return l, true
}

// A hijacker gives a link the TCP connection that the library takes over, and passes the library's writes through the link.
type hijacker struct {
	http.ResponseWriter
	link *link
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	tcp, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.link.tcp = tcp
	buffers.Writer.Reset(h.link)
	return tcp, buffers, nil
}

// Write sends bytes in chunks, each with its own deadline, so that a client that stops reading is dropped and a slow one is not.
func (l *link) Write(data []byte) (written int, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	for chunk := range slices.Chunk(data, dialect.WriteChunk) {
		_ = l.tcp.SetWriteDeadline(time.Now().Add(dialect.WriteTimeout)) // if the connection is closed, the write says so
		n, err := l.memory.Write(l.tcp, chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (l *link) send(message []byte) error {
	l.sending <- struct{}{}
	defer func() { <-l.sending }()
	return l.ws.Write(context.Background(), websocket.MessageText, message)
}

// pong answers a ping once the message that is being sent has gone, and returns false so that the library does not.
// The library would wait for only five seconds, and then drop a client that is merely slow to read.
func (l *link) pong(_ context.Context, payload []byte) bool {
	const finalPongFrame = 0x8a // RFC 6455, section 5.2. A ping's payload is short enough for a length of one byte.
	l.sending <- struct{}{}
	defer func() { <-l.sending }()
	if _, err := l.Write(append([]byte{finalPongFrame, byte(len(payload))}, payload...)); err != nil {
		_ = l.tcp.Close() // the frame may be cut, so nothing can follow it
	}
	return false
}

// ping keeps proxies from closing an idle socket. It needs no answer, since many clients answer only while they read.
func (l *link) ping() {
	ctx, cancel := context.WithTimeout(context.Background(), pongTimeout)
	defer cancel()
	_ = l.ws.Ping(ctx)
}

// receive returns the next message, whose memory it charges to the account.
// After a *farewell the link cannot be read any further. After any other error it can.
func (l *link) receive(ctx context.Context, account *memory.Account) ([]byte, error) {
	_ = l.tcp.SetReadDeadline(time.Time{}) // if the connection is closed, the read says so
	kind, reader, err := l.ws.Reader(context.Background())
	if err != nil {
		return nil, disconnected
	}
	_ = l.tcp.SetReadDeadline(time.Now().Add(readTimeout))
	if kind != websocket.MessageText {
		const message = "The message is binary. Send each event as JSON, in a text message."
		return nil, skip(reader, &events.Problem{Status: http.StatusBadRequest, Code: "invalid_json", Message: message})
	}
	body, err := request.ReadMessage(ctx, account, reader)
	if errors.Is(err, budget.ErrBusy) {
		err = memory.Busy()
	}
	if problem, ok := errors.AsType[*events.Problem](err); ok {
		account.Close()
		return nil, skip(reader, problem)
	}
	if err != nil {
		return nil, disconnected
	}
	return body, nil
}

// skip discards the rest of a message that was refused. It returns the problem, in a farewell if the socket must close.
// Many clients send a whole message before they read, and would otherwise see a reset connection instead of the problem.
func skip(message io.Reader, problem *events.Problem) error {
	_, err := io.CopyN(io.Discard, message, request.MaxBody+1)
	switch {
	case err == nil || problem.Status == http.StatusRequestEntityTooLarge:
		return &farewell{code: websocket.StatusMessageTooBig, problem: problem}
	case !errors.Is(err, io.EOF):
		return &farewell{code: websocket.StatusTryAgainLater, problem: problem}
	}
	return problem
}
