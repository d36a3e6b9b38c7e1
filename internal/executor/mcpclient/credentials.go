package mcpclient

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// reservedHeader matches the headers that belong to HTTP's framing or to MCP. A request cannot set them.
	reservedHeader = regexp.MustCompile(`(?i)^(accept|accept-encoding|connection|content-(encoding|length|type)|expect|host|` +
		`keep-alive|last-event-id|mcp-(method|name|param-.*|protocol-version|session-id)|te|trailer|transfer-encoding|upgrade)$`)
	// secretName matches the names of headers and parameters whose values are credentials for certain.
	secretName = regexp.MustCompile(`(?i)auth|cookie|credential|key|pass|secret|session|sig|token`)
)

// credentials are what a request has given for one server.
type credentials struct {
	// endpoint has the query. Its user has become a header, so that net/http does not decide where that goes.
	endpoint *url.URL
	header   http.Header
	// inText hides every value that may be a credential. inNames hides only those that surely are, and are too
	// long to be there by chance, because a tool or a parameter stops working if a word is taken out of its name.
	inText, inNames *redactor
}

func newCredentials(endpoint *url.URL, headers map[string]string) *credentials {
	c := &credentials{endpoint: new(*endpoint), header: http.Header{}, inText: &redactor{}, inNames: &redactor{}}
	c.endpoint.User = nil
	if user := endpoint.User; user != nil {
		password, _ := user.Password()
		basic := "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
		c.header.Set("Authorization", basic)
		c.hideHeader("Authorization", basic)
	}
	for name, value := range headers {
		if !reservedHeader.MatchString(name) {
			c.header.Set(name, value)
			c.hideHeader(name, strings.TrimSpace(value))
		}
	}
	c.hideQuery(endpoint.RawQuery)
	return c
}

// hideHeader hides a value, and the parts of it that a server may repeat by themselves.
func (c *credentials) hideHeader(name, value string) {
	c.hide(name, value)
	if strings.EqualFold(name, "Cookie") {
		for cookie := range strings.SplitSeq(value, ";") {
			cookieName, content, _ := strings.Cut(cookie, "=")
			c.hide(cookieName, content)
		}
	}
	scheme, token, _ := strings.Cut(value, " ")
	token = strings.TrimSpace(token)
	c.hide(name, token)
	if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(scheme, "Basic") {
		user, password, _ := strings.Cut(string(pair), ":")
		c.hide(name, user)
		c.hide(name, password)
	}
}

func (c *credentials) hideQuery(query string) {
	if query != "" {
		c.inText.add("?" + query)
	}
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, hasValue := strings.Cut(parameter, "=")
		if !hasValue {
			value = name
		}
		c.hide(name, value)
		if decoded, err := url.QueryUnescape(value); err == nil {
			c.hide(name, decoded)
		}
	}
}

// Shorter values are not hidden, because a setting such as "v2" or "true" would be taken out of every result.
const (
	minCertainBytes = 4
	minOtherBytes   = 8
)

func (c *credentials) hide(name, value string) {
	isCertain, isLong := secretName.MatchString(name), len(value) >= minOtherBytes
	if isLong || (isCertain && len(value) >= minCertainBytes) {
		c.inText.add(value)
	}
	if isLong && isCertain {
		c.inNames.add(value)
	}
}

func (c *credentials) addTo(exchange *http.Request) {
	for name, values := range c.header {
		exchange.Header[name] = values
	}
}

// removeFrom drops the endpoint's parameters from an exchange that goes elsewhere, since a redirect often repeats the query.
func (c *credentials) removeFrom(exchange *http.Request) {
	own := c.endpoint.Query()
	ownAsWritten := strings.Split(c.endpoint.RawQuery, "&")
	kept := slices.DeleteFunc(strings.Split(exchange.URL.RawQuery, "&"), func(parameter string) bool {
		name, value, _ := strings.Cut(parameter, "=")
		name, _ = url.QueryUnescape(name) // a parameter that cannot be decoded is compared as it is written
		value, _ = url.QueryUnescape(value)
		return slices.Contains(own[name], value) || slices.Contains(ownAsWritten, parameter)
	})
	exchange.URL.RawQuery = strings.Join(kept, "&")
}
