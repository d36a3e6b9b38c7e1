package layout

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/store/internal/codec"
)

func noise(random *rand.Rand, size int) string {
	data := make([]byte, size*3/4)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return base64.StdEncoding.EncodeToString(data)
}

func message(id, text string) events.Item {
	return events.Item{Type: events.Message, ID: id, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: text}}}
}

// memory is a Storage that counts the bytes that are read from it.
type memory struct {
	parts     Parts
	chunks    map[string][]byte
	bytesRead int
}

func (m *memory) Range(column Column, from, to int) ([]byte, error) {
	m.bytesRead += to - from
	return [][]byte{Rest: m.parts.Rest, Request: m.parts.Request, Input: m.parts.Input}[column][from:to], nil
}

func (m *memory) Chunks(digests [][]byte) (map[string][]byte, error) {
	found := map[string][]byte{}
	for _, digest := range digests {
		found[string(digest)] = m.chunks[string(digest)]
		m.bytesRead += len(found[string(digest)])
	}
	return found, nil
}

// fetch reads a prompt in pieces, as a worker does.
func fetch(t *testing.T, parts Parts, pieceSize int) (whole []byte, bytesRead int) {
	if parts.Whole != nil {
		return parts.Whole, len(parts.Whole)
	}
	storage := &memory{parts: parts, chunks: map[string][]byte{}}
	for _, chunk := range parts.Chunks {
		storage.chunks[string(chunk.Digest)] = codec.Pack(chunk.Data)
	}
	var l Layout
	require.NoError(t, codec.UnpackDocument(parts.Layout, &l))
	for {
		piece, err := l.Read(storage, len(whole), len(whole)+pieceSize)
		require.NoError(t, err)
		whole = append(whole, piece...)
		if len(piece) < pieceSize {
			return whole, storage.bytesRead
		}
	}
}

func TestALayoutStandsForTheEncodedPrompt(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		newItem := func() events.Item {
			sizes := []int{0, 30, 30, 900, 900, 5000, 5000, 5000}
			if random.IntN(60) == 0 {
				sizes = []int{300_000}
			}
			return message(fmt.Sprint(random.Uint32()), noise(random, sizes[random.IntN(len(sizes))])+fmt.Sprint(random.Uint32(), "\n\x00<é"))
		}
		prompt := &events.Prompt{Continue: seed%2 == 0, FoldVersion: 2, CacheSalt: "[]"}
		prompt.Request.Instructions = new(noise(random, []int{0, 3000, 300_000}[seed%3]))
		for range random.IntN(3) * random.IntN(30) {
			prompt.Items = append(prompt.Items, newItem())
		}
		input := []events.Item{}
		for range random.IntN(3) * random.IntN(10) {
			item := newItem()
			input = append(input, item)
			switch random.IntN(6) {
			case 0: // left out of the prompt
			case 1:
				prompt.Items = append(prompt.Items, newItem())
			default:
				prompt.Items = append(prompt.Items, item)
			}
		}
		prompt.Items = append([]events.Item{}, prompt.Items...)

		parts := Split(prompt, input, seed%5 != 0)
		whole, _ := fetch(t, parts, 20_000+random.IntN(200_000))
		require.True(t, slices.Equal(events.Encode(prompt), whole), "seed %d", seed)
		storedInput, err := codec.Unpack(parts.Input)
		require.NoError(t, err)
		require.True(t, slices.Equal(events.Encode(input), storedInput), "seed %d", seed)
	}
}

func TestAShortPromptIsStoredWhole(t *testing.T) {
	input := []events.Item{message("b", noise(rand.New(rand.NewPCG(1, 1)), 50_000))}
	prompt := &events.Prompt{Items: []events.Item{message("a", "earlier"), input[0]}}
	require.Equal(t, Whole(prompt, input), Split(prompt, input, true))
}

func TestALargeRequestAndInputAreStoredOnceAndReadOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	prompt := &events.Prompt{Request: events.Request{Instructions: new(noise(random, 1<<20))}}
	var input []events.Item
	for i := range 1200 {
		text := noise(random, 1000)
		prompt.Items = append(prompt.Items, message("", text))
		input = append(input, message(fmt.Sprint("msg_", i), text))
	}
	prompt.Items[1000] = message("changed", "by the gateway")

	parts := Split(prompt, input, false)
	require.Less(t, len(parts.Rest)+len(parts.Layout), 1000)
	whole, bytesRead := fetch(t, parts, 512<<10)
	require.Less(t, bytesRead, 2*len(whole))
	input[1000] = prompt.Items[1000]
	prompt.Items = input
	require.True(t, slices.Equal(events.Encode(prompt), whole))
}

func TestATurnAddsFewChunksToAHistoryOfAnyLength(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var items []events.Item
	for i := range 300 {
		items = append(items, message(fmt.Sprint(i), noise(random, 5000)))
	}
	turn := func(n int) Parts { return Split(&events.Prompt{Items: items[:n]}, items[n-1:n], true) }
	// The last of these completes an index of indexes.
	for _, n := range []int{10, 256, 257} {
		known := map[string]bool{}
		for _, chunk := range turn(n - 1).Chunks {
			known[string(chunk.Digest)] = true
		}
		parts := turn(n)
		written := len(parts.Layout) + len(parts.Rest)
		for _, chunk := range parts.Chunks {
			require.NotContains(t, string(chunk.Data), items[n-1].Text(), "a turn's own input is not shared")
			if !known[string(chunk.Digest)] {
				written += len(chunk.Data)
			}
		}
		require.Less(t, written, 8000, "turn %d", n)

		whole, bytesRead := fetch(t, parts, 100_000)
		require.True(t, slices.Equal(events.Encode(&events.Prompt{Items: items[:n]}), whole))
		require.Less(t, bytesRead, len(whole)*5/4)
	}
}
