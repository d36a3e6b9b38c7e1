package foldversion

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryVersionUpToTheNewestHasRules(t *testing.T) {
	require.Len(t, versions, Newest)
	for version := range Newest + 1 {
		_, err := RulesOf(version)
		require.NoError(t, err)
	}
	for _, version := range []int{-1, Newest + 1} {
		_, err := RulesOf(version)
		require.ErrorIs(t, err, ErrUnknown)
	}
}

// The fold's golden files cannot contain outputs as large as the limits, so the numbers are pinned here.
func TestTheReleasedRulesStand(t *testing.T) {
	require.Equal(t, &Rules{
		RawFormats:     []string{"hermes", "qwen3", "qwen3-coder", "deepseek-r1", "gemma4", "harmony", "llama3", "mistral"},
		MaxOutputBytes: 33554432, MaxDeltas: 1000000, MaxItems: 4096, MaxCalls: 1024,
		MaxInterruptions: 8, MaxAttemptsWithoutProgress: 4,
	}, versions[1])
}
