package gpu

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
)

// shortIDFormat is the raw format whose chat templates take only call ids of nine letters or digits.
const shortIDFormat = "mistral"

const shortIDLength = 9

var shortID = regexp.MustCompile(`^[A-Za-z0-9]{9}$`)

// shortenCallIDs gives each call an id of nine letters or digits that no other has, and its result the same.
// An id depends only on the calls up to its own, so a longer history starts with the same prompt.
func shortenCallIDs(messages []message) {
	taken := map[string]bool{}
	replaceCallIDs(messages, func(call messageCall) string {
		id := call.ID
		for n := len(taken); !shortID.MatchString(id) || taken[id]; n++ {
			digest := sha256.Sum256(fmt.Append(nil, call.ID, " ", n))
			id = hex.EncodeToString(digest[:])[:shortIDLength]
		}
		taken[id] = true
		return id
	})
}

// kimiFormat is the raw format whose models name a function only in its call's id.
const kimiFormat = "kimi-k2"

// numberKimiCalls gives each call the id functions.NAME:N, counted over the whole history, and its result the same.
// Kimi's chat template shows the model the ids and not the names, and the model copies their form in its next call.
func numberKimiCalls(messages []message) {
	count := 0
	replaceCallIDs(messages, func(call messageCall) string {
		id := fmt.Sprintf("functions.%s:%d", call.Function.Name, count)
		count++
		return id
	})
}

// replaceCallIDs gives each call, in order, the id that newID returns for it, and its result the same.
func replaceCallIDs(messages []message, newID func(messageCall) string) {
	// waiting has the new ids of the calls whose results are still to come, by their old id.
	var waiting map[string][]string
	for i := range messages {
		m := &messages[i]
		if ids := waiting[m.CallID]; m.Role == roleTool && len(ids) > 0 {
			waiting[m.CallID] = ids[1:]
			m.CallID = ids[0]
		}
		if len(m.Calls) > 0 {
			waiting = map[string][]string{}
		}
		for j, call := range m.Calls {
			id := newID(call)
			waiting[call.ID] = append(waiting[call.ID], id)
			m.Calls[j].ID = id
		}
	}
}
