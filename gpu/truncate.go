package gpu

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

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
// engine's own count, and lowers the budget to that room. Without a count or a
// known context it changes nothing.
func (e *Engine) fit(ctx context.Context, model events.Model, prompt *events.Prompt) *events.Prompt {
	if !prompt.Request.Truncate || model.Context <= 0 {
		return prompt
	}
	room := model.Context / 8
	if budget := prompt.Request.MaxOutputTokens; budget != nil {
		room = min(*budget, model.Context/2)
	}
	ctx, cancel := context.WithTimeout(ctx, e.config.Timeout)
	defer cancel()
	counts := map[int]int{}
	fits := func(cut int) bool {
		var err error
		counts[cut], err = e.count(ctx, model, newChatRequest(model, e.format(model), from(prompt, cut)))
		return !overflowed(err) && (err != nil || counts[cut]+room <= model.Context)
	}
	cut := 0
	if options := cuts(prompt.Items); !fits(0) && len(options) > 0 {
		// If none fits, the last is all that is left to try.
		cut = options[min(sort.Search(len(options), func(i int) bool { return fits(options[i]) }), len(options)-1)]
	}
	fitted := from(prompt, cut)
	// Some engines refuse a budget that the context could not hold.
	if left, budget := model.Context-counts[cut], prompt.Request.MaxOutputTokens; counts[cut] > 0 && budget != nil && left > 0 && left < *budget {
		fitted.Request.MaxOutputTokens = &left
	}
	return fitted
}

func overflowed(err error) bool {
	failure, answered := errors.AsType[*statusError](err)
	return answered && failure.delta().Problem.Code == events.CodeContextLength
}

// truncating generates from as much of a prompt as the engine takes. Each time
// that refuses it as too long, the oldest turn goes, or a sixteenth of many.
func (e *Engine) truncating(ctx context.Context, model events.Model, prompt *events.Prompt, emit func(events.Delta), pace func() time.Duration) string {
	for prompt = e.fit(ctx, model, prompt); ; {
		options := cuts(prompt.Items)
		var begun, tooLong bool
		closed := e.watched(ctx, model, prompt, func(d events.Delta) {
			tooLong = tooLong || !begun && len(options) > 0 && d.Problem != nil && d.Problem.Code == events.CodeContextLength
			if begun = begun || d.Kind <= events.KindCall; !tooLong {
				emit(d)
			}
		}, pace)
		if !tooLong {
			return closed
		}
		prompt = from(prompt, options[len(options)/16])
	}
}
