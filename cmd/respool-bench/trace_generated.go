package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// generateTrace returns twenty minutes of chats, the same on every call. All begin
// with one shared block, and each turn has the last turn's prompt, its answer and a new question.
func generateTrace() []traceRequest {
	const (
		chats       = 1300
		span        = 20 * time.Minute
		sharedBlock = 0
	)
	random := rand.New(rand.NewPCG(1, 1))
	var trace []traceRequest
	lastID := int64(sharedBlock)
	for range chats {
		at := time.Duration(random.Int64N(int64(span)))
		inputTokens := traceBlockTokens + int(random.ExpFloat64()*10_000)
		blocks := []int64{sharedBlock}
		for turnsLeft := 1 + random.IntN(5); turnsLeft > 0 && at < span; turnsLeft-- {
			for len(blocks) < blocksFor(inputTokens) {
				lastID++
				blocks = append(blocks, lastID)
			}
			outputTokens := 1 + random.IntN(700)
			trace = append(trace, traceRequest{at: at, inputTokens: inputTokens, outputTokens: outputTokens, blocks: blocks})

			// A partial block has more text in the next turn, and so another id.
			blocks = slices.Clone(blocks[:inputTokens/traceBlockTokens])
			inputTokens += outputTokens + 1 + random.IntN(2000)
			at += 25*time.Second + time.Duration(random.ExpFloat64()*float64(3*time.Minute))
		}
	}
	slices.SortStableFunc(trace, func(a, b traceRequest) int { return cmp.Compare(a.at, b.at) })
	return trace
}
