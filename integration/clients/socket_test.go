//go:build clients

package clients

import "testing"

func TestSockets(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]program{"python": python("socket_test"), "node": node("socket.test")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			passes(t, p, nil, "OPENAI_AGENTS_DISABLE_TRACING=1")
		})
	}
}
