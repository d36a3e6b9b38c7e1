package gpu

import (
	"context"
	"errors"
	"slices"
	"sort"

	"respool/events"
)

func isStanding(item events.Item) bool {
	return item.Role == events.System || item.Role == events.Developer
}

// cuts gives the indexes at which a prompt's history may start: each user's
// message that has something before it to drop, and no call waiting for its output.
func cuts(items []events.Item) []int {
	outputs, _ := events.PairCalls(items)
	var (
		list          []int
		begun         bool
		answeredAfter = -1
	)
	for i, item := range items {
		if item.Role == events.User && begun && i > answeredAfter {
			list = append(list, i)
		}
		if at, isCall := outputs[i]; isCall {
			answeredAfter = max(answeredAfter, at)
		}
		begun = begun || !isStanding(item)
	}
	return list
}

// from gives the prompt without the turns before a cut. System and developer messages stay.
func from(prompt *events.Prompt, cut int) *events.Prompt {
	shorter := *prompt
	standing := slices.DeleteFunc(slices.Clone(prompt.Items[:cut]), func(item events.Item) bool { return !isStanding(item) })
	shorter.Items = append(standing, prompt.Items[cut:]...)
	return &shorter
}

// fit drops as few of the oldest turns as leave room for the answer, by the
// engine's own count. Without a count or a known context it changes nothing.
func (e *Engine) fit(ctx context.Context, model events.Model, prompt *events.Prompt) *events.Prompt {
	if !prompt.Request.Truncate || model.Context <= 0 {
		return prompt
	}
	room := model.Context / 8
	if budget := prompt.Request.MaxOutputTokens; budget != nil {
		room = min(*budget, model.Context/2)
	}
	fits := func(cut int) bool {
		tokens, err := e.count(ctx, model, newChatRequest(model, e.format(model), from(prompt, cut)))
		return !overflowed(err) && (err != nil || tokens+room <= model.Context)
	}
	options := cuts(prompt.Items)
	if len(options) == 0 || fits(0) {
		return prompt
	}
	// If none of the others fits, the last is all that is left to try.
	return from(prompt, options[sort.Search(len(options)-1, func(i int) bool { return fits(options[i]) })])
}

func overflowed(err error) bool {
	failure, answered := errors.AsType[*statusError](err)
	return answered && failure.delta().Problem.Code == events.CodeContextLength
}

// shorten is for a prompt that the engine has refused as too long. It drops the
// oldest turn, or a sixteenth of many, and gives nil when it may drop none.
func shorten(prompt *events.Prompt) *events.Prompt {
	options := cuts(prompt.Items)
	if !prompt.Request.Truncate || len(options) == 0 {
		return nil
	}
	return from(prompt, options[len(options)/16])
}
