package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"

	"respool/api/internal/dialect"
	"respool/api/internal/gateway"
	"respool/api/internal/request"
	"respool/events"
	"respool/internal/apikey"
	"respool/internal/wait"
)

// A read token stands in for a key in the URL of one response, because a browser's EventSource can send no header.
const (
	readTokenParam = "read_token"
	// A token's lifetime is in seconds.
	defaultTokenLifetime = 600
	maxTokenLifetime     = 3600
)

// createReadToken serves POST /responses/{id}/read_token.
func (a *API) createReadToken(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	lifetime, err := readTokenLifetime(w, r)
	if err != nil {
		return err
	}
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	// This fails unless the response is the tenant's.
	reader, _, err := a.gateway.Hub.Open(ctx, tenantOf(r), id, 0)
	if err != nil {
		return err
	}
	reader.Close()
	grant := gateway.ReadGrant{ResponseID: id, KeyID: holderOf(r).KeyID, Expires: time.Now().Add(lifetime)}
	token, err := a.gateway.SignReadGrant(ctx, grant)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-store")
	dialect.WriteJSON(w, http.StatusOK, struct {
		Object     string `json:"object"`
		ResponseID string `json:"response_id"`
		Token      string `json:"token"`
		ExpiresAt  int64  `json:"expires_at"`
	}{"response.read_token", id, token, grant.Expires.Unix()})
	return nil
}

func readTokenLifetime(w http.ResponseWriter, r *http.Request) (time.Duration, error) {
	in := struct {
		ExpiresIn int `json:"expires_in"`
	}{defaultTokenLifetime}
	body, err := request.ReadBody(w, r)
	if err == nil && body != nil {
		c := request.Open(body, &in)
		request.InRange(c, "expires_in", &in.ExpiresIn, 1, maxTokenLifetime)
		err = c.Err()
	}
	return time.Duration(in.ExpiresIn) * time.Second, err
}

// authenticateReader is authenticate for the one route that takes a read token too.
func (a *API) authenticateReader(next http.Handler) http.Handler {
	byKey := a.authenticate(next)
	return a.handle(func(w http.ResponseWriter, r *http.Request) error {
		if !r.URL.Query().Has(readTokenParam) {
			byKey.ServeHTTP(w, r)
			return nil
		}
		grant, err := a.openReadToken(r)
		if err != nil {
			return err
		}
		holder, err := a.grantor(r, grant)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		go func() {
			a.awaitRevocation(r.WithContext(ctx), grant)
			cancel()
		}()
		a.serveAs(holder, next, w, r.WithContext(ctx))
		return nil
	})
}

func badReadToken(message string) error {
	return &events.Problem{Status: http.StatusUnauthorized, Code: "invalid_read_token", Param: readTokenParam, Message: message}
}

func (a *API) openReadToken(r *http.Request) (gateway.ReadGrant, error) {
	grant, err := a.gateway.OpenReadToken(r.Context(), chi.URLParam(r, "id"), r.URL.Query().Get(readTokenParam))
	switch {
	case errors.Is(err, gateway.ErrBadReadToken):
		return grant, badReadToken("The read token is not valid for this response.")
	case err == nil && time.Now().Unix() > grant.Expires.Unix():
		return grant, badReadToken("The read token has expired.")
	}
	return grant, err
}

// grantor returns who made a grant, if that one could still make this request.
func (a *API) grantor(r *http.Request, grant gateway.ReadGrant) (apikey.Holder, error) {
	keys, err := a.keys.Keys(r.Context())
	if err != nil {
		return apikey.Holder{}, err
	}
	if !keys.Required {
		return keylessHolder, a.guardKeyless(r)
	}
	holder, ok := keys.HolderOfID(grant.KeyID)
	if !ok {
		return holder, badReadToken("The read token was made with an API key that has been revoked, or before any key existed.")
	}
	return holder, nil
}

// awaitRevocation returns when the request ends, or when the key behind its grant is no longer good.
func (a *API) awaitRevocation(r *http.Request, grant gateway.ReadGrant) {
	for wait.For(r.Context(), wait.UntilNextTick(apikey.RecheckEvery)) {
		// Any other error is an outage, which a stream outlasts.
		if _, err := a.grantor(r, grant); errors.As(err, new(*events.Problem)) {
			return
		}
	}
}
