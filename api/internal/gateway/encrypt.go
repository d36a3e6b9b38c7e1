package gateway

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"

	"respool/events"
)

// serverKey returns the key behind encrypted_content, which every replica reads from the store.
func (g *Gateway) serverKey(ctx context.Context) ([]byte, error) {
	key, err := g.encryptionKey.get(ctx, g.Store, "reasoning")
	if err != nil {
		return nil, fmt.Errorf("read the key for encrypted reasoning: %w", err)
	}
	return key, nil
}

// newCipher returns the cipher for one response's reasoning or compactions.
func (g *Gateway) newCipher(ctx context.Context, tenant string) (*events.ReasoningCipher, error) {
	key, err := g.serverKey(ctx)
	if err != nil {
		return nil, err
	}
	var salt [16]byte
	_, _ = rand.Read(salt[:]) // never fails
	return events.NewReasoningCipher(key, tenant, salt), nil
}

// decrypt replaces the encrypted_content of a client's items by the text that it contains.
// A compaction item is only checked, and stays opaque.
func (g *Gateway) decrypt(ctx context.Context, tenant, path string, items []events.Item) error {
	for i := range items {
		item := &items[i]
		if item.Encrypted == "" {
			continue
		}
		key, err := g.serverKey(ctx)
		if err != nil {
			return err
		}
		param := fmt.Sprintf("%s[%d].encrypted_content", path, i)
		if item.Type == events.CompactionItem {
			if _, err := events.DecryptCompacted(key, tenant, item.Encrypted); err != nil {
				return cannotDecrypt(param, err)
			}
			continue
		}
		text, err := events.DecryptReasoning(key, tenant, item.Encrypted)
		if err != nil {
			return cannotDecrypt(param, err)
		}
		item.Encrypted = ""
		item.Content = []events.Part{{Type: events.ReasoningText, Text: text}}
	}
	return nil
}

func cannotDecrypt(param string, cause error) *events.Problem {
	return &events.Problem{
		Status: http.StatusBadRequest, Code: "invalid_encrypted_content", Param: param,
		Message: fmt.Sprintf("'%s' cannot be decrypted: %v.", param, cause),
	}
}
