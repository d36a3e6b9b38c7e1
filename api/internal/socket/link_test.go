package socket

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"respool/api/internal/dialect"
	"respool/api/internal/memory"
)

// A pipeWriter is a response whose connection has no buffer, so a write waits for the client.
type pipeWriter struct {
	http.ResponseWriter
	conn net.Conn
}

func (w pipeWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return w.conn, bufio.NewReadWriter(bufio.NewReader(w.conn), bufio.NewWriter(w.conn)), nil
}

func TestPingWaitsForASlowMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := net.Pipe()
		defer func() { _ = client.Close() }()
		handshake := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/responses", nil)
		handshake.Header = http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
			"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"dGhlIHNhbXBsZSBub25jZQ=="},
		}
		l, ok := upgrade(pipeWriter{httptest.NewRecorder(), server}, handshake, memory.NewBudget(memory.DefaultBudget), "tenant")
		require.True(t, ok)
		defer func() { _ = l.ws.CloseNow() }()
		go func() { _, _, _ = l.ws.Reader(t.Context()) }()
		go func() { _ = l.send([]byte("{}")) }()
		synctest.Wait()

		const maskedPing, message, pong = "\x89\x81\x00\x00\x00\x00!", "\x81\x02{}", "\x8a\x01!"
		_, err := io.WriteString(client, maskedPing)
		require.NoError(t, err)
		time.Sleep(dialect.WriteTimeout / 2)

		require.NoError(t, client.SetReadDeadline(time.Now().Add(time.Second)))
		got := make([]byte, len(message+pong))
		_, err = io.ReadFull(client, got)
		require.NoError(t, err)
		require.Equal(t, message+pong, string(got))
	})
}
