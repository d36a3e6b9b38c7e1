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
			id := call.ID
			for n := len(taken); !shortID.MatchString(id) || taken[id]; n++ {
				digest := sha256.Sum256(fmt.Append(nil, call.ID, " ", n))
				id = hex.EncodeToString(digest[:])[:shortIDLength]
			}
			taken[id] = true
			waiting[call.ID] = append(waiting[call.ID], id)
			m.Calls[j].ID = id
		}
	}
}
