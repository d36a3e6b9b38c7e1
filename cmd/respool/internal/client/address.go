package client

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// DefaultURL is where serve listens unless told otherwise.
const DefaultURL = "http://127.0.0.1:8700"

// root returns a server's URL without any /v1. Its errors do not repeat the text,
// which may contain a password.
func root(text string) (string, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if strings.Contains(text, "@") {
		return "", errors.New("--url takes no user or password; give a key with --api-key")
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || isPort.MatchString(u.Host) {
		return "", errors.New("--url should look like " + DefaultURL)
	}
	if u.Hostname() == "" {
		u.Host = "127.0.0.1" + u.Host
	}
	path := u.EscapedPath()
	for _, suffix := range []string{"/console", "/responses", "/v1", "/"} {
		path = strings.TrimSuffix(strings.TrimRight(path, "/"), suffix)
	}
	return u.Scheme + "://" + u.Host + path, nil
}

var (
	isPort    = regexp.MustCompile(`^\d+$`)
	shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// CommandLine writes a respool command for a shell, aimed at the server at url.
func CommandLine(program, url string, args ...string) string {
	words := append([]string{program}, args...)
	if url != DefaultURL {
		words = append(words, "--url", url)
	}
	for i, word := range words {
		if !shellSafe.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
