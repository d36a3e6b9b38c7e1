package request

import (
	"context"
	"encoding/json"
	"io"

	"respool/api/internal/memory"
)

// ReadMessage is ReadBody for a message of a WebSocket. After an error, some of the message may be unread.
func ReadMessage(ctx context.Context, account *memory.Account, message io.Reader) ([]byte, error) {
	body, err := uploadInSteps(ctx, account, message)
	if err := checkUpload(account, body, err); err != nil {
		return nil, err
	}
	if err := account.Work.Await(ctx, CostOf(body)); err != nil {
		return nil, err
	}
	account.Upload.Release()
	return UTF8(body)
}

// Fields splits a body into its top-level fields, and decodes none of them.
func Fields(body []byte) (map[string]json.RawMessage, *Checker) {
	c := &Checker{problem: checkShape(body)}
	if c.problem != nil {
		return nil, c
	}
	if err := unmarshal(body, &c.fields); err != nil {
		c.problem = badJSON("The request body is not valid JSON: " + err.Error() + ".")
	}
	return c.fields, c
}
