package dispatcher

import (
	"slices"

	"respool/internal/schedule"
)

const (
	// generationSize is how many prefixes a generation of warmth has. Two take about 20 MB.
	generationSize = 1 << 19
	// sharedAfter is how many prompts must have gone on from a prefix before it counts as shared.
	// A chat goes on from each of its prompts once.
	sharedAfter = 2
	// longPrefix is how many tokens a shared prefix needs before an engine that has it is preferred at all.
	longPrefix = 1024
)

// warmth remembers which engine last got each prefix of a prompt. It has two
// generations: when the recent one is full it replaces the older, so what is not used is forgotten.
type warmth struct{ recent, older map[uint64]holder }

type holder struct {
	engineTag uint32
	// sequels counts the prompts for which this was the longest known prefix.
	sequels uint32
}

// A match is an engine that should have the start of a prompt in its cache. The zero value is no engine.
type match struct {
	engine *engine
	tokens int
	// exclusive says that few prompts share this start, so following it cannot crowd the engine.
	exclusive bool
}

func (w *warmth) get(hash uint64) (holder, bool) {
	if h, ok := w.recent[hash]; ok {
		return h, true
	}
	h, ok := w.older[hash]
	return h, ok
}

func (w *warmth) put(hash uint64, h holder) {
	if w.recent == nil || len(w.recent) >= generationSize {
		w.older, w.recent = w.recent, map[uint64]holder{}
	}
	w.recent[hash] = h
}

func (w *warmth) longestKnown(j *job) (schedule.Prefix, holder, bool) {
	for _, prefix := range slices.Backward(j.Demand.Prefixes) {
		if h, ok := w.get(prefix.Hash); ok {
			return prefix, h, true
		}
	}
	return schedule.Prefix{}, holder{}, false
}

// find returns the job's warm engine, if that is among these.
func (w *warmth) find(j *job, engines []*engine) match {
	prefix, h, known := w.longestKnown(j)
	exclusive := h.sequels < sharedAfter || j.Attempt > 1
	isMostOfPrompt := prefix.Tokens >= longPrefix && 2*prefix.Tokens >= j.Demand.PromptTokens
	if known && (exclusive || isMostOfPrompt) {
		return matchAmong(engines, h, match{tokens: prefix.Tokens, exclusive: exclusive})
	}
	// Any number of clients may share a prompt_cache_key.
	if h, known := w.get(j.Demand.CacheKey); known {
		return matchAmong(engines, h, match{})
	}
	return match{}
}

func matchAmong(engines []*engine, h holder, m match) match {
	i := slices.IndexFunc(engines, func(e *engine) bool { return e.tag == h.engineTag })
	if i < 0 {
		return match{}
	}
	m.engine = engines[i]
	return m
}

// learn records that an engine has been given a job.
func (w *warmth) learn(j *job, e *engine) {
	longest, _, known := w.longestKnown(j)
	for _, prefix := range j.Demand.Prefixes {
		h, _ := w.get(prefix.Hash)
		h.engineTag = e.tag
		if known && prefix == longest && j.Attempt == 1 {
			h.sequels = min(h.sequels+1, sharedAfter)
		}
		w.put(prefix.Hash, h)
	}
	if j.Demand.CacheKey != 0 {
		w.put(j.Demand.CacheKey, holder{engineTag: e.tag})
	}
}
