package enginecheck

import (
	"context"
	"crypto/rand"
	"strings"

	"respool/events"
)

// cacheablePrompt returns a prompt that is longer than the blocks, of up to 128 tokens, that engines cache.
func (b *battery) cacheablePrompt() events.Prompt {
	return withBudget(b.ask(strings.Repeat("The tide comes in, and the tide goes out. ", 14)+"Say so in one word."), 2)
}

// checkTenantsApart sends one prompt twice as a new tenant, and then as another.
func (b *battery) checkTenantsApart(ctx context.Context) Result {
	if b.sharesCache {
		return limited("this engine is not known to take a salt, so tenants share its prompt cache; see respool's --no-shared-cache")
	}
	first, second := b.cacheablePrompt(), b.cacheablePrompt()
	first.CacheSalt, second.CacheSalt = rand.Text(), rand.Text()
	b.respond(ctx, first)
	own, other := b.respond(ctx, first), b.respond(ctx, second)
	for _, r := range []*reply{own, other} {
		if result, ok := r.unanswered(); ok {
			return result
		}
	}
	switch {
	case other.usage.InputDetails.CachedTokens > 0:
		return fails("%d tokens of one tenant's prompt are cached for another, despite the salt", other.usage.InputDetails.CachedTokens)
	case own.usage.InputDetails.CachedTokens == 0:
		return untested("a salt is sent, but the engine reports no cached tokens that would show its effect")
	}
	return holds("%d tokens are cached for the tenant that sent them, and none for another", own.usage.InputDetails.CachedTokens)
}
