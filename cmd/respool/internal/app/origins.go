package app

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// originForm matches an origin in lower case. Its groups are the scheme, a wildcard for subdomains, the host and the port.
var originForm = regexp.MustCompile(`^(?:([a-z][a-z0-9+.-]*)://)?(\*\.)?(\[[0-9a-f:.]+\]|[\pL\pN\pM_.-]+)(?::(\d{1,5}|\*))?/*$`)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// corsOrigins reads the --cors-origin flags.
func (a *APIRole) corsOrigins() ([]string, error) {
	var origins []string
	for _, flag := range a.CORSOrigin {
		for text := range strings.FieldsSeq(flag) {
			origin, err := parseOrigin(text)
			if err != nil {
				return nil, fmt.Errorf("--cors-origin %q %w", text, err)
			}
			origins = append(origins, origin)
		}
	}
	return origins, nil
}

// parseOrigin returns an origin as a browser writes it in the header Origin. It may have one wildcard.
func parseOrigin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	parts := originForm.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return "", errors.New("should look like https://app.example.com or http://localhost:3000, with no path")
	}
	scheme, subdomains, port := parts[1], parts[2], parts[4]
	host, err := originHost(parts[3])
	switch {
	case err != nil:
		return "", err
	case scheme == "" && host == "null":
		return "", errors.New("would allow every sandboxed page on the web; serve the page over HTTP, and name its origin")
	case subdomains != "" && port == "*":
		return "", errors.New("may have only one *")
	case scheme == "" && isLocalHost(host):
		scheme = "http"
	case scheme == "":
		scheme = "https"
	}
	origin := scheme + "://" + subdomains + host
	port, err = originPort(port)
	if port != "" && port != defaultPorts[scheme] {
		origin += ":" + port
	}
	return origin, err
}

func originHost(host string) (string, error) {
	if address, bracketed := strings.CutPrefix(host, "["); bracketed {
		parsed, err := netip.ParseAddr(strings.TrimSuffix(address, "]"))
		if err != nil || !parsed.Is6() {
			return "", errors.New("has no IPv6 address in its brackets")
		}
		return "[" + parsed.String() + "]", nil
	}
	// Browsers allow the underscore, which the strict rules for names do not.
	ascii, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.VerifyDNSLength(true)).ToASCII(host)
	if err != nil {
		return "", errors.New("has no valid host name")
	}
	return ascii, nil
}

func originPort(port string) (string, error) {
	if port == "" || port == "*" {
		return port, nil
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return "", errors.New("should have a port between 1 and 65535")
	}
	return strconv.FormatUint(number, 10), nil
}

// isLocalHost reports whether a host is one that people reach without TLS: localhost, or a bare address.
func isLocalHost(host string) bool {
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost")
}
