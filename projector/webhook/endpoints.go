package webhook

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const secretPrefix = "whsec_"

// An endpoint is a receiver, with the key that signs what it is sent.
type endpoint struct {
	url string
	key []byte
}

// Endpoints are the operator's receivers, by tenant. The empty name serves every tenant that has none of its own.
type Endpoints map[string]*endpoint

// ParseEndpoints reads lists of [TENANT=]URL and [TENANT=]SECRET. Its errors quote neither, since a URL may contain a token.
func ParseEndpoints(urls, secrets []string) (Endpoints, error) {
	all := Endpoints{}
	for _, text := range urls {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		tenant, address, named := strings.Cut(text, "=")
		if !named || strings.ContainsAny(tenant, ":/") {
			tenant, address = "", text
		}
		tenant, address = strings.TrimSpace(tenant), strings.TrimSpace(address)
		if u, err := url.Parse(address); err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, fmt.Errorf("the --webhook-url for %s should start with http:// or https:// and a host", describeTenant(tenant))
		}
		if all[tenant] != nil {
			return nil, fmt.Errorf("--webhook-url is given twice for %s", describeTenant(tenant))
		}
		all[tenant] = &endpoint{url: address}
	}
	for _, text := range secrets {
		if err := all.addSecret(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
	}
	for tenant, e := range all {
		if len(e.key) == 0 {
			return nil, fmt.Errorf("the --webhook-url for %s needs its own --webhook-secret; make one with: echo %s$(openssl rand -base64 32)",
				describeTenant(tenant), strings.TrimPrefix(tenant+"="+secretPrefix, "="))
		}
	}
	return all, nil
}

// addSecret reads one [TENANT=]SECRET.
func (all Endpoints) addSecret(text string) error {
	if text == "" {
		return nil
	}
	tenant, secret, _ := strings.Cut(text, "=")
	tenant, secret = strings.TrimSpace(tenant), strings.TrimSpace(secret)
	// An equals sign may be part of the secret, as base64's padding is. It ends a tenant's
	// name only if that tenant has a URL, or if a prefixed secret follows.
	if all[tenant] == nil && !strings.HasPrefix(secret, secretPrefix) {
		tenant, secret = "", text
	}
	e := all[tenant]
	if e == nil {
		return errors.New("a --webhook-secret has no --webhook-url for the same tenant")
	}
	if e.key != nil {
		return fmt.Errorf("--webhook-secret is given twice for %s", describeTenant(tenant))
	}
	encoded, isEncoded := strings.CutPrefix(secret, secretPrefix)
	if !isEncoded {
		// OpenAI's SDKs take such a secret as its own bytes.
		e.key = []byte(secret)
		return nil
	}
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return fmt.Errorf("the --webhook-secret for %s should be base64 after %s", describeTenant(tenant), secretPrefix)
	}
	e.key = key
	return nil
}

func describeTenant(tenant string) string {
	if tenant == "" {
		return "all tenants"
	}
	return fmt.Sprintf("the tenant %q", tenant)
}

// For returns the name of the endpoint that a tenant's webhooks go to, or nil if there is none.
func (all Endpoints) For(tenant string) *string {
	for _, name := range []string{tenant, ""} {
		if all[name] != nil {
			return &name
		}
	}
	return nil
}
