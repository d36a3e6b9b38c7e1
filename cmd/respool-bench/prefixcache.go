package main

import (
	"container/list"
	"hash/maphash"
	"slices"
)

var blockSeed = maphash.MakeSeed()

// hashBlocks returns a hash for each whole block of a text. Each covers all the text up to that block's end.
func hashBlocks(text string, blockBytes int) []uint64 {
	var hash maphash.Hash
	hash.SetSeed(blockSeed)
	var blocks []uint64
	for ; len(text) >= blockBytes; text = text[blockBytes:] {
		hash.WriteString(text[:blockBytes])
		blocks = append(blocks, hash.Sum64())
	}
	return blocks
}

// A prefixCache keeps a bounded number of blocks, and evicts the least recently used. It is not safe for concurrent use.
type prefixCache struct {
	capacity int
	// byUse has the blocks' hashes, the most recently used first.
	byUse    list.List
	elements map[uint64]*list.Element
}

func newPrefixCache(capacity int) *prefixCache {
	return &prefixCache{capacity: capacity, elements: map[uint64]*list.Element{}}
}

// hits returns how many of a prompt's leading blocks are cached.
func (c *prefixCache) hits(blocks []uint64) int {
	count := 0
	for count < len(blocks) && c.elements[blocks[count]] != nil {
		count++
	}
	return count
}

// add caches a prompt. Its end will be evicted before its start, because a block is of no use without those before it.
func (c *prefixCache) add(blocks []uint64) {
	for _, block := range slices.Backward(blocks) {
		if element := c.elements[block]; element != nil {
			c.byUse.MoveToFront(element)
		} else {
			c.elements[block] = c.byUse.PushFront(block)
		}
	}
	for c.byUse.Len() > c.capacity {
		delete(c.elements, c.byUse.Remove(c.byUse.Back()).(uint64))
	}
}

// cacheHits returns how many blocks hit one cache that is given these prompts in order.
func cacheHits(prompts [][]uint64, capacity int) (hits int) {
	cache := newPrefixCache(capacity)
	for _, blocks := range prompts {
		hits += cache.hits(blocks)
		cache.add(blocks)
	}
	return hits
}
