package events

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func sampleFrame() ([]byte, []RunFrame) {
	deltas := []Delta{
		{Kind: KindStart, Start: &Start{Attempt: 2, Run: 1<<64 - 1}},
		{Kind: KindText, Text: "a\x00\n海"},
		{Kind: KindCall, Text: "{", Call: &CallHead{Index: new(0), Name: "tide"}},
		{Kind: KindFinish},
	}
	runs := []RunFrame{{ResponseID: "a", Attempt: 2, Run: 1<<64 - 1, Deltas: deltas}, {ResponseID: "b", Attempt: 1, Run: 7, From: 300}}
	return encodeFrame(runs), runs
}

func encodeFrame(runs []RunFrame) []byte {
	frame := NewFrame()
	for _, run := range runs {
		var encoded [][]byte
		for _, delta := range run.Deltas {
			encoded = append(encoded, delta.Append(nil))
		}
		frame = AppendRun(frame, &Job{ResponseID: run.ResponseID, Attempt: run.Attempt}, run.Run, run.From, encoded)
	}
	return frame
}

func TestFrameRoundTrip(t *testing.T) {
	frame, want := sampleFrame()
	got, err := DecodeFrame(frame)
	require.NoError(t, err)
	require.Equal(t, want, got)

	_, err = DecodeFrame(frame[:len(frame)-1])
	require.ErrorIs(t, err, errTruncated)
	frame[0]++
	_, err = DecodeFrame(frame)
	require.ErrorContains(t, err, "version 2")
}

// These bytes are in users' databases and between their processes.
func TestEncodingsAreStable(t *testing.T) {
	deltas := []Delta{{Kind: KindClock, Time: 5}, {Kind: KindText, Text: "hi"}}
	require.Equal(t, "\x01\xa0\x0a{\"time\":5}\x01\x02hi", string(EncodeDeltas(deltas)))
	require.Equal(t, "\x01\x01r\x02\x03\x04\x01\x01\x02hi",
		string(encodeFrame([]RunFrame{{ResponseID: "r", Attempt: 2, Run: 3, From: 4, Deltas: deltas[1:]}})))
	require.Equal(t, "\x01\x03\x04\x01\x01p", string(EncodeAcks([]Ack{{Run: 3, Next: 4, Stop: true, Prompt: []byte("p")}})))

	event := (&Payload{Type: TextDelta, Sequence: 7, Delta: "<\n"}).Event()
	encoded := EncodeEvents(7, []Event{event})
	require.Equal(t, "\x01\x07"+`{"type":"response.output_text.delta","sequence_number":7,"delta":"<\n"}`+"\n", string(encoded))
	first, list, err := DecodeEvents(encoded)
	require.NoError(t, err)
	require.Equal(t, 7, first)
	require.Equal(t, []Event{event}, list)
}

func TestItemIDsNameTheirResponse(t *testing.T) {
	id := ResponseID(1_800_000_000_000, [12]byte{1})
	require.True(t, IsResponseID(id))
	require.Less(t, id, ResponseID(1_800_000_000_001, [12]byte{}))
	require.False(t, IsResponseID(id[:20]+"."+id[21:]))
	for _, item := range []string{OutputItemID(id, Message, 0), InputItemID(id, FunctionCallOutput, 99_999)} {
		owner, ok := ResponseOfItem(item)
		require.True(t, ok)
		require.Equal(t, id, owner)
	}
	require.NotEqual(t, OutputItemID(id, Message, 1), InputItemID(id, Message, 1))
	_, ok := ResponseOfItem("msg_1")
	require.False(t, ok)
}

func FuzzFrame(f *testing.F) {
	frame, _ := sampleFrame()
	f.Add(frame)
	f.Add(EncodeAcks([]Ack{{Run: 3, Next: 4, Prompt: []byte("p")}}))
	f.Add(EncodeEvents(3, []Event{(&Payload{Type: TextDelta}).Event()}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if runs, err := DecodeFrame(data); err == nil {
			again, err := DecodeFrame(encodeFrame(runs))
			require.NoError(t, err)
			require.Equal(t, encodeFrame(runs), encodeFrame(again))
		}
		if acks, err := DecodeAcks(data); err == nil {
			again, err := DecodeAcks(EncodeAcks(acks))
			require.NoError(t, err)
			require.Equal(t, acks, again)
		}
		if first, list, err := DecodeEvents(data); err == nil {
			_, again, err := DecodeEvents(EncodeEvents(first, list))
			require.NoError(t, err)
			require.Equal(t, list, again)
		}
	})
}

// These bytes are in users' databases.
func TestTheThinFormIsStable(t *testing.T) {
	const (
		first = `{"type":"response.output_text.delta","sequence_number":9,"item_id":"m","delta":"One","logprobs":[]}` + "\n"
		run   = `{"type":"response.output_text.delta","sequence_number":10,"item_id":"m","delta":" two","logprobs":[]}` + "\n" +
			`{"type":"response.output_text.delta","sequence_number":11,"item_id":"m","delta":" three\n","logprobs":[]}` + "\n"
		otherItem = `{"type":"response.output_text.delta","sequence_number":12,"item_id":"n","delta":"Four","logprobs":[]}` + "\n"
		whole     = "\x01\x09" + first + run + otherItem
		thin      = "\x01\x09" + "\x01" + first + " two\n" + ` three\n` + "\n" + "\x01" + otherItem
	)
	got, err := ThinEvents([]byte(whole))
	require.NoError(t, err)
	require.Equal(t, thin, string(got))
	got, err = ExpandEvents([]byte(thin))
	require.NoError(t, err)
	require.Equal(t, whole, string(got))
}

func TestEveryNamedKindDecodesAndNoOther(t *testing.T) {
	for number := range DeltaKind(runsOn) {
		d := Delta{Kind: number, Call: &CallHead{}, Usage: &Usage{}, Problem: &Problem{}, Start: &Start{}, Raw: &Raw{}, Tool: &ToolReport{}}
		_, err := DecodeDeltas(EncodeDeltas([]Delta{d}))
		require.Equal(t, number.String() != "", err == nil, "kind %d: %v", number, err)
	}
}

func FuzzThinEvents(f *testing.F) {
	var log []Event
	for i, kind := range []EventType{ResponseCreated, TextDelta, TextDelta, TextDelta, ArgumentsDelta, ArgumentsDelta} {
		p := Payload{Type: kind, Sequence: 8 + i, ItemID: "i", Delta: "a\n\""}
		if kind == TextDelta {
			p.Logprobs = []Logprob{}
		}
		log = append(log, p.Event())
	}
	whole := EncodeEvents(10, log)
	thin, err := ThinEvents(whole)
	require.NoError(f, err)
	require.Equal(f, 3, bytes.Count(thin, []byte("sequence_number")))
	f.Add(whole)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = ExpandEvents(data) // it must not panic
		if thin, err := ThinEvents(data); err == nil {
			again, err := ExpandEvents(thin)
			require.NoError(t, err)
			require.Equal(t, data, again)
		}
	})
}
