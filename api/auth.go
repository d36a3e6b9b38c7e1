package api

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"

	"respool/events"
	"respool/internal/apikey"
	"respool/internal/budget"
)

type tenantKey struct{}

// tenantOf returns a request's tenant. It panics outside a handler that authenticate wraps.
func tenantOf(r *http.Request) string { return r.Context().Value(tenantKey{}).(string) }

// authenticate finds a request's tenant, and opens the account of its memory.
func (a *API) authenticate(next http.Handler) http.Handler {
	return a.handle(func(w http.ResponseWriter, r *http.Request) error {
		keys, err := a.keys.Keys(r.Context())
		if err != nil {
			return err
		}
		tenant := apikey.DefaultTenant
		if keys.Required {
			tenant, err = tenantByKey(w, r, keys)
		} else {
			err = a.guardKeyless(r)
		}
		if err != nil {
			return err
		}
		account := a.memory.Open(r.Context(), w, tenant)
		defer account.Close()
		ctx := budget.WithClaim(context.WithValue(r.Context(), tenantKey{}, tenant), &account.Work)
		next.ServeHTTP(account, r.WithContext(ctx))
		return nil
	})
}

// tenantByKey tries both headers, since a client may fill one with a placeholder.
func tenantByKey(w http.ResponseWriter, r *http.Request, keys *apikey.Keys) (string, error) {
	offered := []string{r.Header.Get("X-Api-Key")}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		offered = append(offered, token)
	}
	message := "An API key is required, as 'Authorization: Bearer KEY' or 'x-api-key: KEY'."
	for _, key := range offered {
		if tenant, ok := keys.Tenant(strings.TrimSpace(key)); ok {
			return tenant, nil
		}
		if key != "" {
			message = "The API key is unknown or has been revoked."
		}
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	return "", &events.Problem{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: message}
}

// guardKeyless keeps web pages out of an API that has no keys: a page could
// otherwise post to loopback, or rebind its own name to it and read the answers.
func (a *API) guardKeyless(r *http.Request) error {
	refuse := func(code, what string) error {
		return &events.Problem{Status: http.StatusForbidden, Code: code, Message: "While no API key exists, respool refuses " + what + "."}
	}
	if !a.AnyHost && !isLoopback(r.Host) {
		return refuse("foreign_host", "a Host other than localhost; create a key, or start it with --no-auth")
	}
	if isCrossOrigin(r) {
		return refuse("cross_origin", "cross-origin requests")
	}
	return nil
}

func isCrossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site == "cross-site" || site == "same-site" {
		return true
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil {
		return true
	}
	return origin.String() != "" && !strings.EqualFold(origin.Host, r.Host)
}

func isLoopback(hostport string) bool {
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostport}).Hostname(), "."))
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host).IsLoopback()
}
