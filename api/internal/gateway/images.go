package gateway

import (
	"slices"
	"strings"

	"respool/events"
)

// checkImages refuses a prompt that would have an engine fetch a URL, if the operator has forbidden that.
// The history counts too, since it may have been stored earlier or through a conversation's items.
func (g *Gateway) checkImages(prompt *events.Prompt) error {
	if !g.NoImageURLs {
		return nil
	}
	isFetched := func(part events.Part) bool {
		scheme, _, _ := strings.Cut(part.ImageURL, ":")
		return part.Type == events.InputImage && !strings.EqualFold(scheme, "data")
	}
	for i := range prompt.Items {
		if slices.ContainsFunc(prompt.Items[i].Parts(), isFetched) {
			return events.Unsupported("input", "This server does not let its engines fetch images; send the image itself, as a data: URL.")
		}
	}
	return nil
}
