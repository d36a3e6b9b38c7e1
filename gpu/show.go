package gpu

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"respool/events"
)

var errCannotShow = errors.New("the engine cannot show a prompt")

// show asks the engine for what it would make of a prompt, with any text to resume from. The result has both ids and text.
func (g generation) show(ctx context.Context, prompt *events.Prompt) (tokenizedPrompt, error) {
	ctx, cancel := context.WithTimeout(ctx, g.engine.config.Timeout)
	defer cancel()
	chat := g.newChatRequest(prompt)
	rawSuffix := ""
	if prompt.Resume != nil && g.kind.raw.viaCompletions && g.wantsRaw(prompt, chat) {
		rawSuffix = prompt.Resume.Text
	} else {
		chat.addResume(prompt)
	}
	shown, err := g.tokenize(ctx, chat, rawSuffix)
	if err != nil {
		return tokenizedPrompt{}, err
	}
	if len(shown.ids) == 0 {
		return tokenizedPrompt{}, errCannotShow
	}
	if shown.text == "" {
		shown.text, err = g.detokenize(ctx, shown.ids)
	}
	return shown, err
}

// A shownOnce is a result of show that several callers share.
type shownOnce struct {
	once   sync.Once
	prompt tokenizedPrompt
	err    error
}

// showFirst is show for the prompt of the first attempt, which has no text to resume from.
func (g generation) showFirst(ctx context.Context, prompt *events.Prompt) (tokenizedPrompt, error) {
	shown := cmp.Or(g.firstPrompt, &shownOnce{})
	shown.once.Do(func() { shown.prompt, shown.err = g.show(ctx, withResume(prompt, nil)) })
	return shown.prompt, shown.err
}
