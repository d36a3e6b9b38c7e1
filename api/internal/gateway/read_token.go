package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// readTokenPrefix has the version of the encoding. A token is the prefix, the expiry, the key's id and the signature, joined by dots.
const readTokenPrefix = "rspt1"

// ErrBadReadToken is for a token that this deployment did not make for the response.
var ErrBadReadToken = errors.New("the read token is not valid for this response")

// A ReadGrant lets the bearer of its token read one response.
type ReadGrant struct {
	ResponseID string
	// KeyID names the API key that asked for the grant. It is empty if no key existed.
	KeyID string
	// Expires counts in whole seconds.
	Expires time.Time
}

// SignReadGrant returns a grant's token. Nothing is stored, and any replica can check it.
func (g *Gateway) SignReadGrant(ctx context.Context, grant ReadGrant) (string, error) {
	key, err := g.readTokenSecret(ctx)
	if err != nil {
		return "", err
	}
	return grant.token(key), nil
}

// OpenReadToken returns the grant behind a token for a response. The caller must check its expiry and its key.
func (g *Gateway) OpenReadToken(ctx context.Context, responseID, token string) (ReadGrant, error) {
	key, err := g.readTokenSecret(ctx)
	if err != nil {
		return ReadGrant{}, err
	}
	return openReadToken(key, responseID, token)
}

func (g *Gateway) readTokenSecret(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	key, err := g.readTokenKey.get(ctx, g.Store, "read_token")
	if err != nil {
		return nil, fmt.Errorf("read the key for read tokens: %w", err)
	}
	return key, nil
}

func (grant ReadGrant) token(key []byte) string {
	claims := fmt.Sprintf("%s.%d.%s", readTokenPrefix, grant.Expires.Unix(), grant.KeyID)
	signature := hmac.New(sha256.New, key)
	fmt.Fprintf(signature, "%q %q", claims, grant.ResponseID)
	return claims + "." + base64.RawURLEncoding.EncodeToString(signature.Sum(nil))
}

func openReadToken(key []byte, responseID, token string) (ReadGrant, error) {
	const parts = 4
	fields := strings.SplitN(token, ".", parts)
	if len(fields) != parts {
		return ReadGrant{}, ErrBadReadToken
	}
	expires, err := strconv.ParseInt(fields[1], 10, 64)
	grant := ReadGrant{ResponseID: responseID, KeyID: fields[2], Expires: time.Unix(expires, 0)}
	if err != nil || !hmac.Equal([]byte(token), []byte(grant.token(key))) {
		return ReadGrant{}, ErrBadReadToken
	}
	return grant, nil
}
