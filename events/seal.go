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

// A sealed thought is, in base64: a version, the salt, a nonce, and AES-256-GCM's output.
const (
	sealVersion = 1
	saltSize    = 16
	nonceSize   = 12
)

var errNotOurs = errors.New("it was changed, or made by another server or for another tenant")

// A Seal encrypts one response's thoughts. It is derived from the server's key
// and the tenant, so the fold can hold it, and be repeated, without knowing either.
type Seal struct {
	Salt []byte `json:"salt"`
	Key  []byte `json:"key"`
}

func mac(key []byte, parts ...[]byte) []byte {
	h := hmac.New(sha256.New, key)
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// NewSeal derives a seal. The salt should be random.
func NewSeal(serverKey []byte, tenant string, salt [saltSize]byte) *Seal {
	return &Seal{Salt: salt[:], Key: mac(serverKey, salt[:], []byte(tenant))}
}

func (s *Seal) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(mac(s.Key, []byte("cipher"))) // fails only on another length
	aead, _ := cipher.NewGCM(block)                         // fails only on another cipher
	return aead
}

// Close encrypts a thought. The nonce derives from the text, so the same text gives the same result.
func (s *Seal) Close(text string) string {
	nonce := mac(s.Key, []byte("nonce"), []byte(text))[:nonceSize]
	return base64.RawURLEncoding.EncodeToString(s.cipher().Seal(slices.Concat([]byte{sealVersion}, s.Salt, nonce), nonce, []byte(text), nil))
}

// Unseal reverses Close, for the same server key and tenant only.
func Unseal(serverKey []byte, tenant, sealed string) (string, error) {
	data, err := base64.RawURLEncoding.Strict().DecodeString(sealed)
	if err != nil || len(data) < 1+saltSize+nonceSize || data[0] != sealVersion {
		return "", errNotOurs
	}
	salt, rest := [saltSize]byte(data[1:]), data[1+saltSize:]
	text, err := NewSeal(serverKey, tenant, salt).cipher().Open(nil, rest[:nonceSize], rest[nonceSize:], nil)
	if err != nil {
		return "", errNotOurs
	}
	return string(text), nil
}
