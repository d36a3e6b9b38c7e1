package mcpallow

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// maxDecodings is how many layers of percent-encoding a path may have. Each proxy on the way may remove one.
const maxDecodings = 4

var (
	errNotHTTP = errors.New("it should look like https://HOST or https://HOST/PATH, or the same with http")
	errPort    = errors.New("the port must be between 1 and 65535")
	errPath    = errors.New("the path must not have a segment . or .., a control character or invalid UTF-8, however it is encoded")
)

// A place is a URL in a form that has one spelling.
type place struct {
	origin origin
	// segments are the path's, decoded. Slashes at its end add none.
	segments []string
}

type origin struct {
	scheme, host string
	port         uint64
}

func placeOf(u *url.URL) (place, error) {
	origin, err := originOf(u)
	if err != nil {
		return place{}, err
	}
	if mayLeadElsewhere(u.Path) {
		return place{}, errPath
	}
	// The path is split before it is decoded, because servers disagree on whether %2F separates segments.
	var segments []string
	for _, escaped := range strings.Split(strings.TrimRight(u.EscapedPath(), "/"), "/")[1:] {
		segments = append(segments, decode(escaped))
	}
	return place{origin: origin, segments: segments}, nil
}

func originOf(u *url.URL) (origin, error) {
	scheme := strings.ToLower(u.Scheme)
	defaultPort := map[string]string{"http": "80", "https": "443"}[scheme]
	host, err := canonicalHost(u.Hostname())
	isRooted := u.Opaque == "" && (u.Path == "" || u.Path[0] == '/')
	if defaultPort == "" || host == "" || err != nil || !isRooted {
		return origin{}, errNotHTTP
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	if err != nil || port == 0 {
		return origin{}, errPort
	}
	return origin{scheme: scheme, host: host, port: port}, nil
}

// canonicalHost returns the name that net/http would dial.
func canonicalHost(host string) (string, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String(), nil
	}
	// Unicode's own lower case would turn some other names into an allowed one.
	if strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		return idna.Lookup.ToASCII(host)
	}
	return strings.ToLower(host), nil
}

// mayLeadElsewhere reports whether some server or proxy could resolve a path to one that does not begin as it does.
func mayLeadElsewhere(path string) bool {
	for range maxDecodings {
		if !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) || hasDotSegment(path) {
			return true
		}
		decoded := decode(path)
		if decoded == path {
			return false
		}
		path = decoded
	}
	return true
}

// hasDotSegment reads a path as the most lenient servers do: a backslash separates
// segments, and a segment's parameters and its trailing spaces do not count.
func hasDotSegment(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if end := strings.IndexAny(segment, ";?#"); end >= 0 {
			segment = segment[:end]
		}
		if segment = strings.TrimSpace(segment); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

// decode removes one layer of percent-encoding. Unlike url.PathUnescape it keeps a stray percent sign and goes on, as many servers do.
func decode(text string) string {
	var decoded strings.Builder
	for i := 0; i < len(text); i++ {
		next := text[i]
		if next == '%' && i+2 < len(text) {
			if value, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				next = byte(value)
				i += 2
			}
		}
		decoded.WriteByte(next)
	}
	return decoded.String()
}
