// Package imagehost decides whether a URL is on one of the hosts that --image-hosts names.
//
// The engine fetches the URL with a parser of its own, and parsers disagree about the host of an odd URL.
// So only the plain form is accepted, which they all read alike. The package does no I/O.
package imagehost

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

// A List is the places from which images may be fetched. An empty one allows none.
type List []place

// A place is where a URL points, or what one value of the flag allows.
type place struct {
	// host is in lower case. An address is in its canonical form.
	host string
	// In a value of the flag, an empty scheme and a port of zero allow any.
	scheme string
	port   int
	// subdomains allows the names under host, and not host itself.
	subdomains bool
}

var (
	defaultPorts = map[string]int{"http": 80, "https": 443}
	// The classes are written out, because (?i) would also match a few letters outside ASCII.
	plainAuthority = regexp.MustCompile(`^([\w-]+(?:\.[\w-]+)*\.?|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?$`)
	// Fetchers take a name that ends in a number for an address, in forms such as 0x7f.1 too.
	endsInNumber = regexp.MustCompile(`(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)\.?$`)
	toASCII      = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
)

// Parse reads the flag's values. Each may hold several, separated by commas or spaces.
func Parse(values []string) (List, error) {
	var list List
	for _, value := range strings.Fields(strings.ReplaceAll(strings.Join(values, " "), ",", " ")) {
		allowed, ok := parseValue(value)
		if !ok {
			return nil, fmt.Errorf("%q is not a host; write it as cdn.example.com, *.example.com or 10.0.0.7:9000, with no path", value)
		}
		list = append(list, allowed)
	}
	if len(values) > 0 && len(list) == 0 {
		return nil, errors.New("no host is named")
	}
	return list, nil
}

func parseValue(value string) (allowed place, ok bool) {
	scheme, authority, hasScheme := strings.Cut(value, "://")
	if !hasScheme {
		scheme, authority = "", value
	}
	scheme = strings.ToLower(scheme)
	if hasScheme && defaultPorts[scheme] == 0 {
		return place{}, false
	}
	authority = strings.TrimSuffix(authority, "/")
	subdomains := strings.HasPrefix(authority, "*.") || strings.HasPrefix(authority, ".")
	if subdomains {
		_, authority, _ = strings.Cut(authority, ".")
	}
	if address, err := netip.ParseAddr(authority); err == nil && address.Is6() {
		authority = "[" + authority + "]"
	}
	authority, err := toASCII.ToASCII(authority)
	if err != nil {
		return place{}, false
	}
	allowed, ok = parseAuthority(scheme, authority)
	allowed.subdomains = subdomains
	return allowed, ok
}

// parseAuthority reads a host with an optional port.
func parseAuthority(scheme, authority string) (place, bool) {
	match := plainAuthority.FindStringSubmatch(authority)
	if match == nil {
		return place{}, false
	}
	port, _ := strconv.Atoi(match[2]) // a few digits, or none
	if match[2] != "" && (port == 0 || port > 65535) {
		return place{}, false
	}
	host, ok := canonicalHost(strings.ToLower(match[1]))
	return place{scheme: scheme, host: host, port: cmp.Or(port, defaultPorts[scheme])}, ok
}

func canonicalHost(host string) (string, bool) {
	if inner, bracketed := strings.CutPrefix(host, "["); bracketed {
		address, err := netip.ParseAddr(strings.TrimSuffix(inner, "]"))
		return "[" + address.String() + "]", err == nil && address.Is6()
	}
	if endsInNumber.MatchString(host) {
		_, err := netip.ParseAddr(host)
		return host, err == nil
	}
	// A last dot changes nothing in a full name. But "images" is looked up in the local domain, and "images." is not.
	if name := strings.TrimSuffix(host, "."); strings.Contains(name, ".") {
		return name, true
	}
	return host, true
}

// errNotPlain is for a URL whose host depends on who parses it.
var errNotPlain = errors.New("its URL must begin with http(s)://HOST, in ASCII, and have no user name, password or control character")

// Check returns nil if the URL may be fetched, and otherwise says why not.
func (l List) Check(url string) error {
	scheme, rest, _ := strings.Cut(url, "://")
	scheme = strings.ToLower(scheme)
	beforePath, _, _ := strings.Cut(rest, "/")
	// Some parsers look for the end of a user name beyond a ? or a #.
	if defaultPorts[scheme] == 0 || strings.Contains(beforePath, "@") || strings.ContainsFunc(url, unicode.IsControl) {
		return errNotPlain
	}
	authority, _, _ := strings.Cut(beforePath, "?")
	authority, _, _ = strings.Cut(authority, "#")
	target, ok := parseAuthority(scheme, authority)
	if !ok {
		return errNotPlain
	}
	if !slices.ContainsFunc(l, target.isAllowedBy) {
		return fmt.Errorf("%s://%.300s is not listed", scheme, authority)
	}
	return nil
}

func (p place) isAllowedBy(allowed place) bool {
	hostMatches := p.host == allowed.host
	if allowed.subdomains {
		hostMatches = strings.HasSuffix(p.host, "."+allowed.host)
	}
	return hostMatches && (allowed.scheme == "" || allowed.scheme == p.scheme) && (allowed.port == 0 || allowed.port == p.port)
}
