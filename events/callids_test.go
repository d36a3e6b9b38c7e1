package events

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASetOfCallIDsStopsGrowingAndForgetsNone(t *testing.T) {
	var set CallIDSet
	for n := range 1000 {
		id := fmt.Sprint("call_", n)
		require.Equal(t, n >= maxCallIDs, set.Contains(id))
		set.Add([]Item{{Type: FunctionCall, CallID: id}})
		require.True(t, set.Contains(id))
	}
	require.Len(t, set, 1024)
}
