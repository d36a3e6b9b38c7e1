package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestVerifyCatchesAWrongStream(t *testing.T) {
	for chat, begin := range map[bool]format{true: chatStream, false: responsesStream} {
		check := func(end bool, tokens ...string) error {
			var stream strings.Builder
			token, finish := begin(&stream)
			for _, text := range tokens {
				token([]byte(text))
			}
			if end {
				finish(len(tokens))
			}
			return verify(strings.NewReader(stream.String()), chat, 3, func(time.Time) {})
		}
		require.NoError(t, check(true, " 0:1", " 1:1 2:1"))
		require.ErrorContains(t, check(true, " 0:1", " 2:1"), "token 1")
		require.ErrorContains(t, check(true, " 0:1", " 0:1", " 1:1"), "token 1")
		require.ErrorContains(t, check(true, " 0:1", " 1:1"), "2 of 3")
		require.ErrorContains(t, check(false, " 0:1", " 1:1", " 2:1"), "no good ending")
	}
}
