package gateway

import (
	"fmt"
	"strings"

	"respool/events"
	"respool/internal/imagehost"
)

// checkImages refuses a prompt that would have an engine fetch a URL that the operator has forbidden.
// The history counts too, since it may have been stored earlier or through a conversation's items.
func (g *Gateway) checkImages(prompt *events.Prompt) error {
	if !g.NoImageURLs && len(g.ImageHosts) == 0 {
		return nil
	}
	urls := fetchedImages(prompt)
	if len(urls) == 0 {
		return nil
	}
	const advice = "Send the image itself, as a data: URL."
	if g.NoImageURLs {
		return events.Unsupported("input", "This server runs with --no-image-urls, so its engines fetch no image. "+advice)
	}
	hosts, err := imagehost.Parse(g.ImageHosts)
	if err != nil {
		return fmt.Errorf("read the image hosts: %w", err)
	}
	for _, url := range urls {
		if why := hosts.Check(url); why != nil {
			return events.Unsupported("input", fmt.Sprintf("This server's --image-hosts does not allow an image: %v. %s", why, advice))
		}
	}
	return nil
}

// fetchedImages returns the URLs of the images that the prompt does not hold itself.
func fetchedImages(prompt *events.Prompt) (urls []string) {
	for i := range prompt.Items {
		for _, part := range prompt.Items[i].Parts() {
			scheme, _, _ := strings.Cut(part.ImageURL, ":")
			if part.Type == events.InputImage && !strings.EqualFold(scheme, "data") {
				urls = append(urls, part.ImageURL)
			}
		}
	}
	return urls
}
