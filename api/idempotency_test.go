package api

import (
	"context"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/apikey"

	"respool/api/internal/request"
)

// digests returns what is stored for a body sent with the key "k" by the tenant "t".
func digests(t *testing.T, sent string) (key, body string) {
	t.Helper()
	ctx := context.WithValue(t.Context(), holderKey{}, apikey.Holder{Tenant: "t"})
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/responses", strings.NewReader(sent))
	r.Header.Set(idempotencyHeader, "k")
	read, err := request.ReadBody(httptest.NewRecorder(), r)
	require.NoError(t, err)
	keys, err := idempotencyKeys(r, read, 1)
	require.NoError(t, err)
	return hex.EncodeToString(keys[0].Key), hex.EncodeToString(keys[0].Body)
}

// Databases contain these digests. If they changed, a repeat sent across an upgrade would be refused or run twice.
func TestIdempotencyDigestsAreStable(t *testing.T) {
	const (
		storedKey  = "f7c4ff42abff06bd38c638a13d17d75d0955ad6eea03c7cdd3a469fef6d6d207"
		storedBody = "e5432beab282ecc21e5db1e9abf56d99690f9a8a0883a21a83673e489698b572"
		plain      = `{"model":"m","input":"é<","temperature":1.0}`
	)
	for _, sent := range []string{
		plain,
		"\ufeff" + plain,
		`{"temperature": 1.0, "input": "\u00e9\u003c", "model": "m", "stream": true, "stream_options": {}}`,
	} {
		key, body := digests(t, sent)
		require.Equal(t, storedKey, key, sent)
		require.Equal(t, storedBody, body, sent)
	}
	_, other := digests(t, strings.Replace(plain, "1.0", "1", 1))
	require.NotEqual(t, storedBody, other)
}
