package gpu

import (
	"context"
	"errors"

	"respool/events"
)

// A shownPrompt is a prompt as the model gets it, after the chat template.
type shownPrompt struct {
	text string
	ids  []int
}

var errCannotShow = errors.New("the engine cannot show a prompt")

// show asks the engine for what it would make of a prompt, with any text to resume from.
func (g generation) show(ctx context.Context, prompt *events.Prompt) (shownPrompt, error) {
	ctx, cancel := context.WithTimeout(ctx, g.engine.config.Timeout)
	defer cancel()
	chat := g.newChatRequest(prompt)
	rawSuffix := ""
	if prompt.Resume != nil && g.kind.raw.viaCompletions && g.wantsRaw(prompt, chat) {
		rawSuffix = prompt.Resume.Text
	} else {
		chat.addResume(prompt)
	}
	tokenized, err := g.tokenize(ctx, chat, rawSuffix)
	if err != nil {
		return shownPrompt{}, err
	}
	if len(tokenized.ids) == 0 {
		return shownPrompt{}, errCannotShow
	}
	shown := shownPrompt{text: tokenized.text, ids: tokenized.ids}
	if shown.text == "" {
		shown.text, err = g.detokenize(ctx, shown.ids)
	}
	return shown, err
}
