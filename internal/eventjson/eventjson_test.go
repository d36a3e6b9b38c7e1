package eventjson

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func FuzzDeltaTemplate(f *testing.F) {
	for shape, text := range []string{"a", `"\`, "\x00\x7f\n", "<é\u2028", "\xff", "海", " ", "&"} {
		f.Add(12, text, uint8(shape))
	}
	f.Fuzz(func(t *testing.T, sequence int, text string, shape uint8) {
		p := events.Payload{Type: events.TextDelta, Sequence: sequence, ItemID: "msg_" + text, OutputIndex: new(int(shape)), Delta: text + "."}
		if shape&1 != 0 {
			p.ContentIndex = new(0)
		}
		if shape&2 != 0 {
			p.SummaryIndex = new(0)
		}
		if shape&4 != 0 {
			p.Logprobs = []events.Logprob{}
		}
		require.Equal(t, Layout{}.Event(&p), Layout{}.DeltaTemplate(&p).Event(sequence, p.Delta))
	})
}
