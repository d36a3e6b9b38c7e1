package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"

	"respool/events"
)

// live.tool_access is this version, and then a nonce and the output of AES-256-GCM, which authenticates the response's id too.
const toolAccessVersion = 1

// ErrToolWorkUnreadable is for tasks or credentials that are damaged, or were encrypted with another key.
var ErrToolWorkUnreadable = errors.New("the stored tool calls or their credentials cannot be read")

// ToolWork is what an executor needs for one attempt.
type ToolWork struct {
	Tasks []events.ToolTask
	// Access is by the server's label.
	Access map[string]*events.MCPAccess
	// Trace is the request's.
	Trace string
}

// ToolWork returns ErrNotFound unless this attempt is the response's current one, and no cancel has been ordered.
// So an executor that wakes up late cannot take the tasks of a later attempt for its own.
func (s *Store) ToolWork(ctx context.Context, id string, attempt int) (*ToolWork, error) {
	var encodedResume, encrypted []byte
	err := s.pool.QueryRow(ctx, `
		SELECT resume, tool_access FROM live WHERE response_id = $1 AND attempt = $2 AND running AND cancel IS NULL`,
		id, attempt).Scan(&encodedResume, &encrypted)
	if err != nil {
		return nil, notFound(err)
	}
	aead, err := s.toolCipher(ctx)
	if err != nil {
		return nil, err
	}
	var resume events.Resume
	if events.Decode(encodedResume, &resume) != nil || resume.Step == nil || len(encrypted) == 0 || encrypted[0] != toolAccessVersion {
		return nil, ErrToolWorkUnreadable
	}
	work := &ToolWork{Tasks: resume.Step.Tasks, Trace: resume.Step.Trace}
	plain, err := aead.Open(nil, nil, encrypted[1:], []byte(id))
	if err != nil || events.Decode(plain, &work.Access) != nil {
		return nil, ErrToolWorkUnreadable
	}
	return work, nil
}

// encryptToolAccess returns nil for a response that has no MCP server.
func (s *Store) encryptToolAccess(ctx context.Context, a *Accepted) ([]byte, error) {
	mcp := a.Prompt.Request.MCP
	if mcp == nil {
		return nil, nil
	}
	aead, err := s.toolCipher(ctx)
	if err != nil {
		return nil, err
	}
	access := map[string]*events.MCPAccess{}
	for _, server := range mcp.Servers {
		access[server.Label] = server.Access
	}
	return aead.Seal([]byte{toolAccessVersion}, nil, events.Encode(access), []byte(a.ID)), nil
}

// toolCipher reads its key once, since a secret never changes.
func (s *Store) toolCipher(ctx context.Context) (cipher.AEAD, error) {
	if known := s.toolAEAD.Load(); known != nil {
		return *known, nil
	}
	fresh := make([]byte, 32)
	_, _ = rand.Read(fresh) // never fails
	key, err := s.Secret(ctx, "tool_access", fresh)
	if err != nil {
		return nil, fmt.Errorf("read the key for tools' credentials: %w", err)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("use the key for tools' credentials: %w", err)
	}
	aead, _ := cipher.NewGCMWithRandomNonce(block) // fails only for another cipher than AES
	s.toolAEAD.Store(&aead)
	return aead, nil
}
