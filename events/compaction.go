package events

import (
	"slices"
	"strings"
)

// The kinds of item of compaction.
const (
	// CompactionItem stands for the items before it. Item.Encrypted is an encrypted Compacted.
	CompactionItem ItemType = "compaction"
	// CompactionTrigger, as the last input item, asks for a CompactionItem as the whole output. It is never stored.
	CompactionTrigger ItemType = "compaction_trigger"
)

// Compaction says when a response summarises its context, and what is kept beside the summary.
type Compaction struct {
	// Only makes a compaction item the response's whole output.
	Only bool `json:"only,omitzero"`
	// Threshold is otherwise how many tokens the context may have before a generation.
	Threshold int `json:"threshold,omitzero"`

	// The gateway sets the rest.

	Cipher *ReasoningCipher `json:"cipher"`
	// PromptTokens is the size of the context before the first generation.
	PromptTokens int `json:"prompt_tokens,omitzero"`
	// Standing are the history's items that are not summarised. See Compacted.
	Standing []Item `json:"standing,omitzero"`
	// Question is the user's last message, if it is short enough to be kept. QuestionIsLast says that it ends the prompt.
	Question       *Item `json:"question,omitzero"`
	QuestionIsLast bool  `json:"question_is_last,omitzero"`
}

// Compacted is what a compaction item contains.
type Compacted struct {
	// Standing are the items that hold for the whole conversation: system and developer messages, and those that change tools or settings.
	Standing []Item `json:"standing,omitzero"`
	// Messages take the place of all other items. One of them is the summary.
	Messages []Item `json:"messages"`
	// OnRequest says that a client asked for the item, and so chooses which of the user's messages to send before it.
	OnRequest bool `json:"on_request,omitzero"`
}

// SummaryPreface begins the message that contains a summary.
const SummaryPreface = "The earlier part of this conversation has been replaced by the summary below. " +
	"Go on from it, and do not repeat work that it says is done.\n\n"

// IsSummary reports whether a message is a compaction's summary, which has the user's role but not the user's words.
func IsSummary(message Item) bool {
	return len(message.Content) == 1 && strings.HasPrefix(message.Content[0].Text, SummaryPreface)
}

// ForModel returns the context that a model goes on from.
func (c *Compacted) ForModel() []Item {
	return slices.DeleteFunc(slices.Concat(c.Standing, c.Messages), func(item Item) bool { return item.Type != Message })
}

// EncryptCompacted returns the encrypted_content of a compaction item.
func (c *ReasoningCipher) EncryptCompacted(compacted *Compacted) string {
	return c.encrypt(forCompaction, Encode(compacted))
}

// DecryptCompacted reverses EncryptCompacted, for the same server key and tenant only.
func DecryptCompacted(serverKey []byte, tenant, encrypted string) (*Compacted, error) {
	plain, err := decrypt(forCompaction, serverKey, tenant, encrypted)
	if err != nil {
		return nil, err
	}
	var compacted Compacted
	return &compacted, Decode(plain, &compacted)
}
