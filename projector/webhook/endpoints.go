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

// ParseEndpoints reads lists of [TENANT=]URL and [TENANT=]SECRET. Its errors quote neither, since a URL may hold a token.
func ParseEndpoints(urls, secrets []string) (Endpoints, error) {
	all := Endpoints{}
	for _, text := range urls {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		tenant, address, named := strings.Cut(text, "=")
		if !named || strings.ContainsAny(tenant, ":/") {
			tenant, address = "", text
		}
		tenant, address = strings.TrimSpace(tenant), strings.TrimSpace(address)
		if u, err := url.Parse(address); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("the --webhook-url for %s should start with http:// or https:// and a host", whom(tenant))
		}
		if all[tenant] != nil {
			return nil, fmt.Errorf("--webhook-url is given twice for %s", whom(tenant))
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
				whom(tenant), strings.TrimPrefix(tenant+"="+secretPrefix, "="))
		}
	}
	return all, nil
}

func (all Endpoints) addSecret(text string) (err error) {
	// A secret may end in base64's own equals signs.
	tenant, secret, _ := strings.Cut(text, "=")
	if tenant, secret = strings.TrimSpace(tenant), strings.TrimSpace(secret); all[tenant] == nil && !strings.HasPrefix(secret, secretPrefix) {
		tenant, secret = "", text
	}
	e := all[tenant]
	switch encoded, isEncoded := strings.CutPrefix(secret, secretPrefix); {
	case text == "":
	case e == nil:
		return errors.New("a --webhook-secret has no --webhook-url for the same tenant")
	case e.key != nil:
		return fmt.Errorf("--webhook-secret is given twice for %s", whom(tenant))
	case !isEncoded: // OpenAI's SDKs take such a secret as its own bytes
		e.key = []byte(secret)
	default:
		if e.key, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); err != nil {
			return fmt.Errorf("the --webhook-secret for %s should be base64 after %s", whom(tenant), secretPrefix)
		}
	}
	return nil
}

func whom(tenant string) string {
	if tenant == "" {
		return "all tenants"
	}
	return fmt.Sprintf("the tenant %q", tenant)
}

// For names the endpoint that a tenant's webhooks go to, or is nil.
func (all Endpoints) For(tenant string) *string {
	for _, name := range []string{tenant, ""} {
		if all[name] != nil {
			return &name
		}
	}
	return nil
}
