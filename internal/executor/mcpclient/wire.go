package mcpclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"respool/events"
)

const (
	methodDiscover   = "server/discover"
	methodInitialize = "initialize"
	methodCall       = "tools/call"
	methodCancelled  = "notifications/cancelled"

	// maxServerRequests bounds the pings and other requests of a server that are answered, since the SDK queues them without limit.
	maxServerRequests = 1000
	// maxValues bounds a message that the SDK decodes, in which a value of two bytes may take a hundred times that.
	maxValues = 250_000
)

// A wire lies between the SDK's session and its connection. It records what passes, and lets no call pass twice.
// The answers that it keeps are as the server wrote them, whereas the SDK would lose the order of keys and the digits of numbers.
type wire struct {
	mcp.Connection
	record *record
	// serverRequests is for Read alone.
	serverRequests int
}

// Connect makes the wire an mcp.Transport.
func (w *wire) Connect(context.Context) (mcp.Connection, error) { return w, nil }

func (w *wire) Write(ctx context.Context, message jsonrpc.Message) error {
	sent, isRequest := message.(*jsonrpc.Request)
	switch {
	case !isRequest:
		return w.Connection.Write(ctx, message)
	case sent.Method == methodCancelled:
		return nil // the SDK sends this in the background, where closing the session may overtake it; see cancel
	case sent.Method == methodCall && !maySendCall(w.record.call()):
		return errors.New("a call is never sent twice")
	}
	return w.Connection.Write(w.record.begin(ctx, sent.Method, sent.ID), message)
}

// maySendCall allows the first call, and one more after a single refusal. From 2026-07-28 on, a tool may want arguments repeated
// in headers, and its server must refuse a call that lacks them before it runs anything. The SDK then looks the tool up, and adds them.
func maySendCall(earlier request) bool {
	if earlier.method == "" {
		return true
	}
	refusal := earlier.serversError()
	return earlier.status == http.StatusBadRequest && refusal != nil && refusal.Code == mcp.CodeHeaderMismatch
}

func (w *wire) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := w.Connection.Read(ctx)
		if err != nil {
			return nil, err
		}
		switch message := message.(type) {
		case *jsonrpc.Response:
			return w.noteResponse(message), nil
		case *jsonrpc.Request:
			// Notifications are dropped, because none is of use here.
			if message.IsCall() && w.serverRequests < maxServerRequests && !hasTooManyValues(message.Params) {
				w.serverRequests++
				return message, nil
			}
		}
	}
}

// noteResponse returns what the SDK is to see.
func (w *wire) noteResponse(response *jsonrpc.Response) *jsonrpc.Response {
	method := w.record.noteAnswer(*response)
	switch {
	case response.Error != nil:
	case method == methodCall:
		// The result is read from the record. The SDK would decode each image for nothing, and fail on a new kind of content.
		return &jsonrpc.Response{ID: response.ID, Result: json.RawMessage(`{"content":[]}`)}
	case hasTooManyValues(response.Result):
		return &jsonrpc.Response{ID: response.ID, Error: fmt.Errorf("it has more than about %d JSON values", maxValues)}
	case method == methodInitialize:
		var agreed struct {
			Version string `json:"protocolVersion"`
		}
		_ = json.Unmarshal(response.Result, &agreed) // the SDK refuses a result that has no version
		w.record.update(func() { w.record.agreedVersion = agreed.Version })
	}
	return response
}

// hasTooManyValues also counts the commas and brackets in strings, which is close enough.
func hasTooManyValues(encoded []byte) bool {
	return bytes.Count(encoded, []byte(","))+bytes.Count(encoded, []byte("["))+bytes.Count(encoded, []byte("{")) > maxValues
}

// cancel tells a server that had a handshake to stop a call.
func (w *wire) cancel(ctx context.Context, call jsonrpc.ID) {
	params := events.JSON(mcp.CancelledParams{RequestID: call.Raw(), Reason: "respool no longer waits for the result"})
	_ = w.Connection.Write(ctx, &jsonrpc.Request{Method: methodCancelled, Params: params}) // it is only advice
}
