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

// idempotencyKeys returns a key for each choice of a call whose body is valid.
// They are nil if the call has no key. The digests are stored, so the way in
// which they are computed must not change.
func idempotencyKeys(r *http.Request, body []byte, choices int) ([]*store.IdempotencyKey, error) {
	keys := make([]*store.IdempotencyKey, choices)
	// The IETF draft puts a key in quotes, and most clients do not.
	key := strings.Trim(r.Header.Get(idempotencyHeader), `"`)
	if key == "" {
		return keys, nil
	}
	if len(key) > maxIdempotencyKey {
		message := fmt.Sprintf("An %s may have at most %d characters.", idempotencyHeader, maxIdempotencyKey)
		return nil, events.Invalid(idempotencyHeader, message)
	}
	// A repeat may differ in key order and spacing, and in whether it asks for a stream.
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
