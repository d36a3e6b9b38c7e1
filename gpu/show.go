package gpu

import (
	"context"
	"errors"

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
