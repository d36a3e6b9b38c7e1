package fold

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"respool/events"
	"respool/internal/testkit"
)

func TestACustomInputStreamsExactlyHoweverItIsEscapedAndCut(t *testing.T) {
	testkit.Check(t, 500, func(t *rapid.T) {
		want := rapid.StringOf(rapid.RuneFrom([]rune("au\"\\\n\x00é🌊} "))).Draw(t, "input")
		arguments := `{"input": "`
		for _, r := range want {
			if rapid.Bool().Draw(t, "as units") {
				for _, unit := range utf16.Encode([]rune{r}) {
					arguments += fmt.Sprintf(`\u%04X`, unit)
				}
			} else {
				quoted := string(events.JSON(string(r)))
				arguments += quoted[1 : len(quoted)-1]
			}
		}
		arguments += `"}`

		var input customInput
		streamed := ""
		for end := range arguments {
			if rapid.Bool().Draw(t, "ends a fragment") {
				streamed += input.advance(arguments[:end])
				require.True(t, strings.HasPrefix(want, streamed), "%q from %q", streamed, arguments[:end])
			}
		}
		require.Equal(t, want, streamed+input.advance(arguments))
		require.Empty(t, input.finish(arguments))
	})
}
