package fold

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestOnlyTheFirstVersionNamesTheDefaultTierWhateverTheRequest(t *testing.T) {
	for version, want := range map[int]string{1: "default", 2: "flex"} {
		f, err := NewVersion(version, testID, 100, &events.Request{ServiceTier: events.TierFlex})
		require.NoError(t, err)
		require.Contains(t, string(f.Take().Events[0].Data), `"service_tier":"`+want+`"`)
		require.Equal(t, want, f.Response().ServiceTier)
	}
}
