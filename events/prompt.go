package events

import (
	"bytes"
	"fmt"
)

// A Prompt is all that a worker needs to run one attempt.
type Prompt struct {
	Request Request `json:"request"`
	// Items is the whole history, references resolved.
	Items []Item `json:"items"`
	// Continue asks the engine to go on with the last item, not to start a turn.
	Continue bool `json:"continue,omitzero"`
	// FoldVersion is the response's, which says what the projector can make of the worker's deltas. Zero means the first.
	FoldVersion int `json:"fold_version,omitzero"`
	// CacheSalt is a secret of the tenant's, which keeps its prompts apart from other tenants' in an engine's cache.
	// It is empty if an API of the first release accepted the response.
	CacheSalt string `json:"cache_salt,omitzero"`
	// Unstreamed says that the client waits for the whole response, and sees no token before its end.
	Unstreamed bool `json:"unstreamed,omitzero"`
	// Seed, unless it is zero, is for sampling if the request has none. Every attempt of a response gets the same one.
	Seed int `json:"-"`
	// Summarises says that the output is a summary of the context. A further attempt begins that afresh.
	Summarises bool `json:"-"`
	// Resume is set when an earlier attempt left committed text.
	Resume *Resume `json:"-"`
}

// EndsUnfinished reports whether the last item is text of the model's that was cut.
func (p *Prompt) EndsUnfinished() bool {
	last := len(p.Items) - 1
	return last >= 0 && p.Items[last].Continuable() && p.Items[last].Status == Incomplete
}

// Resume is the committed text from which a further attempt goes on.
type Resume struct {
	// Engine and Model are the kind of engine that wrote the text, and its own
	// name for the model.
	Engine string `json:"engine"`
	Model  string `json:"model"`
	// Format is the raw format of Text, or empty when the engine parsed it.
	Format    string `json:"format,omitzero"`
	Reasoning string `json:"reasoning,omitzero"`
	Text      string `json:"text,omitzero"`
	// Tokens is how much of the output budget is spent.
	Tokens int `json:"tokens"`
	// Transcript is set from the second fold version on. The fields above Tokens are then empty if the output cannot be continued as text.
	Transcript *Transcript `json:"transcript,omitzero"`
	// Step is set, as stored, in every attempt of a response that has steps. Without a Transcript, it is then the only field that is.
	Step *Step `json:"step,omitzero"`
}

// DecodePrompt reads an encoded Prompt, followed by a newline and an encoded
// Resume if there is one. If the response has steps, it returns the prompt of the current one.
func DecodePrompt(data []byte) (*Prompt, error) {
	head, tail, _ := bytes.Cut(data, []byte{'\n'})
	var prompt Prompt
	if err := Decode(head, &prompt); err != nil {
		return nil, fmt.Errorf("decode prompt: %w", err)
	}
	if len(tail) > 0 {
		if err := Decode(tail, &prompt.Resume); err != nil {
			return nil, fmt.Errorf("decode text to resume from: %w", err)
		}
	}
	if prompt.Resume != nil && prompt.Resume.Step != nil {
		prompt.applyStep()
	}
	return &prompt, nil
}

// PairCalls maps the index of each call in items to the index of its output.
// Call ids may recur, since some engines number their calls afresh in each
// turn. Unpaired lists the calls and outputs that have no partner.
func PairCalls(items []Item) (outputs map[int]int, unpaired []int) {
	outputs = map[int]int{}
	waiting := map[string][]int{}
	for i, item := range items {
		calls := waiting[item.CallID]
		switch {
		case item.Type.IsCall():
			waiting[item.CallID] = append(calls, i)
		case !item.Type.IsOutput():
		case len(calls) == 0:
			unpaired = append(unpaired, i)
		default:
			outputs[calls[0]] = i
			waiting[item.CallID] = calls[1:]
		}
	}
	for i, item := range items {
		if _, paired := outputs[i]; item.Type.IsCall() && !paired {
			unpaired = append(unpaired, i)
		}
	}
	return outputs, unpaired
}
