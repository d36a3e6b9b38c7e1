package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxRequest is the API's limit. A server may hang up on a longer upload, which
// would look like an outage.
const maxRequest = 32 << 20

var (
	errTooLong  = errors.New("the prompt is too long: a request may have 32 MiB")
	errNoPrompt = errors.New(`give a prompt, as in: respool ask "Why is the sea salty?"`)
)

// prompt joins the words. It reads the input only if there are none or the last
// is a hyphen, since a script's input may be a pipe that never closes.
func prompt(ctx context.Context, words []string, input io.Reader, note func(string, ...any)) (string, error) {
	if len(words) == 0 && isTerminal(input) {
		return "", errNoPrompt
	}
	text := strings.Join(words, " ")
	last := len(words) - 1
	if last < 0 || words[last] == "-" {
		var err error
		text, err = readAll(ctx, transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
		if err != nil {
			return "", err
		}
		if last > 0 {
			text = strings.Join(words[:last], " ") + "\n\n" + text
		}
	} else if isRedirected(input) {
		note("standard input is not part of the prompt; end the words with - to add it")
	}
	switch {
	case len(text) > maxRequest:
		return "", errTooLong
	case strings.TrimSpace(text) == "":
		return "", errNoPrompt
	case !utf8.ValidString(text):
		return "", errors.New("the prompt is not UTF-8 text; convert it first, as with iconv")
	}
	return text, nil
}

func isRedirected(input io.Reader) bool {
	file, ok := input.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && (info.Mode()&os.ModeNamedPipe != 0 || (info.Mode().IsRegular() && info.Size() > 0))
}

// readAll returns as soon as ctx ends. The read then goes on in its goroutine,
// since a read of a terminal or a pipe cannot be cancelled.
func readAll(ctx context.Context, input io.Reader) (string, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(input, maxRequest+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("read the prompt: %w", err)
		}
		return string(data), nil
	}
}
