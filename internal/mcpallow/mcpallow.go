// Package mcpallow decides which URLs are at or under one that an operator gave to --mcp-allow.
// It judges a URL by its text, and looks up no name.
package mcpallow

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// A List is the places where MCP servers may be reached. The zero value allows nothing.
type List []place

// Parse reads the values of --mcp-allow. Each has any number of URLs, separated by commas or white space.
func Parse(flags []string) (List, error) {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	var list List
	for text := range strings.FieldsFuncSeq(strings.Join(flags, ","), isSeparator) {
		entry, err := parseEntry(text)
		if err != nil {
			return nil, fmt.Errorf("--mcp-allow %q: %w", withoutSecrets(text), err)
		}
		list = append(list, entry)
	}
	return list, nil
}

func parseEntry(text string) (place, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return place{}, errNotHTTP
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return place{}, errors.New("leave out the user, the query and the fragment; each request brings its own")
	case strings.Contains(text, "*"):
		return place{}, errors.New("there are no wildcards; name each host, and everything under its path is allowed")
	}
	return placeOf(u)
}

// withoutSecrets drops what may be a user or a query from text that may not be a URL.
func withoutSecrets(text string) string {
	if at := strings.LastIndex(text, "@"); at >= 0 {
		text = "…" + text[at:]
	}
	if at := strings.IndexAny(text, "?#"); at >= 0 {
		text = text[:at+1] + "…"
	}
	return text
}

// Allows reports whether u is at or under an entry. The user and the query of u play no part.
func (l List) Allows(u *url.URL) bool { return l.nearest(u) >= 0 }

// SameEntry reports whether both URLs are allowed, and have the same nearest entry. They then have the same origin too.
func (l List) SameEntry(a, b *url.URL) bool {
	entry := l.nearest(a)
	return entry >= 0 && entry == l.nearest(b)
}

// nearest returns the index of the entry with the longest path that allows u, or -1.
func (l List) nearest(u *url.URL) int {
	target, err := placeOf(u)
	if err != nil {
		return -1
	}
	nearest := -1
	for i, entry := range l {
		if entry.contains(target) && (nearest < 0 || len(entry.segments) > len(l[nearest].segments)) {
			nearest = i
		}
	}
	return nearest
}

func (p place) contains(other place) bool {
	depth := len(p.segments)
	return p.origin == other.origin && len(other.segments) >= depth && slices.Equal(p.segments, other.segments[:depth])
}
