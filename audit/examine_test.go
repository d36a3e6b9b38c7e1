package audit

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachCombinationOfFactsHasItsCondition(t *testing.T) {
	// Events can match only if the deltas fold, so these are all the combinations.
	for facts, want := range map[logFacts]condition{
		{eventsValid: true, deltasFold: true, eventsMatch: true}:                 intact,
		{eventsValid: true, deltasFold: true, eventsMatch: true, salvaged: true}: intact,
		{deltasFold: true, eventsMatch: true}:                                    invalidFold,
		{deltasFold: true, eventsMatch: true, salvaged: true}:                    invalidFold,
		{eventsValid: true, deltasFold: true}:                                    eventsDiffer,
		{deltasFold: true}:                                                       eventsDiffer,
		{eventsValid: true, deltasFold: true, salvaged: true}:                    salvaged,
		{eventsValid: true, salvaged: true}:                                      salvaged,
		{eventsValid: true}:                                                      deltasUnusable,
		{deltasFold: true, salvaged: true}:                                       unreadable,
		{salvaged: true}:                                                         unreadable,
		{}:                                                                       unreadable,
	} {
		require.Equal(t, want, facts.condition(), "%+v", facts)
	}
}
