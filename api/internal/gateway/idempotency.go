package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"respool/events"
	"respool/store"
)

// Repeat returns the response that an idempotency key has made already, or nil.
func (g *Gateway) Repeat(ctx context.Context, tenant string, key *store.IdempotencyKey) (*Accepted, error) {
	if key == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	id, body, err := g.Store.KeyedResponse(ctx, key.Key)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("look up the idempotency key: %w", err)
	case !bytes.Equal(body, key.Body):
		// Not a 409, which SDKs would send again.
		return nil, &events.Problem{
			Status: http.StatusUnprocessableEntity, Code: "idempotency_key_reused",
			Message: "The Idempotency-Key was used before, with another request.",
		}
	}
	reader, _, err := g.Hub.Open(ctx, tenant, id, 0)
	if errors.Is(err, store.ErrNotFound) {
		return nil, &events.Problem{
			Status: http.StatusGone, Code: "idempotency_key_spent", ResponseID: id,
			Message: fmt.Sprintf("The Idempotency-Key made response %s, which has been deleted or was not stored.", id),
		}
	}
	if err != nil {
		return nil, err
	}
	return &Accepted{ID: id, Reader: reader}, nil
}
