package events

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReasoningDecryptsOnlyForItsServerAndTenant(t *testing.T) {
	// Commit 196803a wrote this, and clients keep such values.
	const released = "AQEAAAAAAAAAAAAAAAAAAADKz_dgTzV9ZN_99IMu1DHojsO3Qn-PLqhqwJGXvk04bd9bgc09"
	key := []byte("server key")
	require.Equal(t, released, NewReasoningCipher(key, "tenant", [saltSize]byte{1}).Encrypt("a thought"))

	text, err := DecryptReasoning(key, "tenant", released)
	require.NoError(t, err)
	require.Equal(t, "a thought", text)

	_, err = DecryptReasoning(key, "another tenant", released)
	require.ErrorIs(t, err, errCannotDecrypt)
	_, err = DecryptReasoning([]byte("another key"), "tenant", released)
	require.ErrorIs(t, err, errCannotDecrypt)
	for length := range len(released) {
		_, err = DecryptReasoning(key, "tenant", released[:length])
		require.ErrorIs(t, err, errCannotDecrypt)
	}
}
