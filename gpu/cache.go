package gpu

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"

	"respool/events"
	"respool/internal/chatstream"
)

// This file keeps tenants apart in an engine's prompt cache, where a hit tells one tenant what another has sent.

// salts reports whether the engine keeps apart the prompts that come with different salts.
func (f cacheFacts) salts() bool { return f.takesSaltField || f.saltHeader != "" }

// cacheSalt returns the salt for a prompt, or "" if the prompt has no tenant's. A salt of the
// client's divides its own tenant's cache further, and no value of it leads to another tenant's.
func cacheSalt(prompt *events.Prompt) string {
	if prompt.CacheSalt == "" {
		return ""
	}
	var clientSalt string
	_ = json.Unmarshal(prompt.Request.Extras["cache_salt"], &clientSalt) // absent, or checked to be a string
	mac := hmac.New(sha256.New, []byte(prompt.CacheSalt))
	mac.Write([]byte(clientSalt))
	return hex.EncodeToString(mac.Sum(nil))
}

// setCacheFields adds to a request what keeps its prompt from other tenants. The fields are extras, which every generating route sends.
func (g generation) setCacheFields(c *chatRequest, prompt *events.Prompt) {
	facts := g.kind.cache
	// An unknown engine may refuse the field, so it gets a salt only in place of the client's.
	sendsField := facts.takesSaltField || chatstream.IsSet(c.extras["cache_salt"])
	if salt := cacheSalt(prompt); salt != "" && sendsField {
		c.setExtra("cache_salt", events.JSON(salt))
	}
	if g.engine.config.NoSharedCache && facts.hasPromptSwitch {
		c.setExtra("cache_prompt", events.JSON(false))
	}
}

// cacheHeader returns the header for an engine that takes its salt there, and otherwise nil.
func (g generation) cacheHeader(prompt *events.Prompt) http.Header {
	salt := cacheSalt(prompt)
	if salt == "" || g.kind.cache.saltHeader == "" {
		return nil
	}
	header := http.Header{}
	header.Set(g.kind.cache.saltHeader, salt)
	return header
}

// hidingSharedCache returns emit, changed to report no cached tokens if they may be another tenant's and the operator forbids that.
func (g generation) hidingSharedCache(prompt *events.Prompt, emit func(events.Delta)) func(events.Delta) {
	isSalted := g.kind.cache.salts() && prompt.CacheSalt != ""
	if isSalted || !g.engine.config.NoSharedCache {
		return emit
	}
	return func(d events.Delta) {
		if d.Usage != nil {
			d.Usage = new(*d.Usage)
			d.Usage.InputDetails.CachedTokens = 0
		}
		emit(d)
	}
}
