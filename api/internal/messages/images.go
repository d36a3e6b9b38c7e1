package messages

import "regexp"

// noImages matches the two refusals of a model that reads only text: respool's own, and vLLM's.
var noImages = regexp.MustCompile(`cannot read images\.$|is not a multimodal model`)

// imageMessage words such a refusal as Anthropic does, and returns any other as it is. On those words Claude Code takes the
// images out of its history. It would otherwise send them with every later turn, and it makes images of a long PDF's pages.
func imageMessage(refusal string) string {
	if noImages.MatchString(refusal) {
		return "Could not process image: " + refusal
	}
	return refusal
}
