package events

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"slices"
)

// An encrypted_content is, in base64: a version, the salt, a nonce, and the output of AES-256-GCM.
const (
	saltSize  = 16
	nonceSize = 12
)

// A purpose is a kind of encrypted_content. Its label is authenticated, so that one kind cannot pass for another.
type purpose struct {
	version byte
	label   string
}

var (
	forReasoning  = purpose{version: 1}
	forCompaction = purpose{version: 2, label: "compaction"}
)

var errCannotDecrypt = errors.New("it was changed, or made by another server or for another tenant")

// A ReasoningCipher encrypts the reasoning, or the compactions, of one response. Its key is derived from
// the server's key and the tenant. It is stored with the request, so the fold can repeat its work without knowing either.
type ReasoningCipher struct {
	Salt []byte `json:"salt"`
	Key  []byte `json:"key"`
}

// NewReasoningCipher derives a cipher. The salt should be random.
func NewReasoningCipher(serverKey []byte, tenant string, salt [saltSize]byte) *ReasoningCipher {
	return &ReasoningCipher{Salt: salt[:], Key: mac(serverKey, salt[:], []byte(tenant))}
}

// Encrypt returns the encrypted_content of a reasoning item. The nonce is
// derived from the text, so the same text always has the same result.
func (c *ReasoningCipher) Encrypt(text string) string { return c.encrypt(forReasoning, []byte(text)) }

func (c *ReasoningCipher) encrypt(p purpose, plain []byte) string {
	nonce := mac(c.Key, []byte(p.label+"nonce"), plain)[:nonceSize]
	header := slices.Concat([]byte{p.version}, c.Salt, nonce)
	data := c.aead().Seal(header, nonce, plain, []byte(p.label))
	return base64.RawURLEncoding.EncodeToString(data)
}

// DecryptReasoning reverses ReasoningCipher.Encrypt, for the same server key and tenant only.
func DecryptReasoning(serverKey []byte, tenant, encrypted string) (string, error) {
	text, err := decrypt(forReasoning, serverKey, tenant, encrypted)
	return string(text), err
}

func decrypt(p purpose, serverKey []byte, tenant, encrypted string) ([]byte, error) {
	data, err := base64.RawURLEncoding.Strict().DecodeString(encrypted)
	if err != nil || len(data) < 1+saltSize+nonceSize || data[0] != p.version {
		return nil, errCannotDecrypt
	}
	salt, rest := [saltSize]byte(data[1:]), data[1+saltSize:]
	nonce, ciphertext := rest[:nonceSize], rest[nonceSize:]
	plain, err := NewReasoningCipher(serverKey, tenant, salt).aead().Open(nil, nonce, ciphertext, []byte(p.label))
	if err != nil {
		return nil, errCannotDecrypt
	}
	return plain, nil
}

func (c *ReasoningCipher) aead() cipher.AEAD {
	block, _ := aes.NewCipher(mac(c.Key, []byte("cipher"))) // fails only for a key of another length
	aead, _ := cipher.NewGCM(block)                         // fails only for another block size
	return aead
}

func mac(key []byte, parts ...[]byte) []byte {
	h := hmac.New(sha256.New, key)
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}
