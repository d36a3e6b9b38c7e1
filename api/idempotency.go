package api

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"respool/events"
	"respool/store"
)

const (
	idempotencyHeader = "Idempotency-Key"
	maxIdempotencyKey = 255
)

// idempotencyKeys gives a key for each choice of a call whose body has been
// read without a problem. They are nil if the call has no key.
func idempotencyKeys(r *http.Request, body []byte, choices int) ([]*store.IdempotencyKey, error) {
	keys := make([]*store.IdempotencyKey, choices)
	// The IETF draft puts a key in quotes, and most clients do not.
	key := strings.Trim(r.Header.Get(idempotencyHeader), `"`)
	if key == "" {
		return keys, nil
	}
	if len(key) > maxIdempotencyKey {
		return nil, events.Invalid(idempotencyHeader, fmt.Sprintf("An %s may have at most %d characters.", idempotencyHeader, maxIdempotencyKey))
	}
	// A repeat may be written anew, and may ask for a stream where the first did not.
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	delete(fields, "stream")
	delete(fields, "stream_options")
	canonical, err := canonicalJSON(events.JSON(fields))
	if err != nil {
		return nil, err
	}
	digest := hmac.New(sha256.New, []byte(key))
	digest.Write([]byte(route(r.URL.Path)))
	digest.Write(canonical)
	for choice := range keys {
		name := sha256.Sum256(fmt.Appendf(nil, "%q %d %s", tenantOf(r), choice, key))
		keys[choice] = &store.IdempotencyKey{Key: name[:], Body: digest.Sum(nil)}
	}
	return keys, nil
}

// canonicalJSON sorts keys and spells strings one way. Numbers keep their digits.
func canonicalJSON(data []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}
