package api

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/go-chi/chi/v5"

	"respool/api/internal/wire"
	"respool/events"
	"respool/store"
)

const maxPage = 100

type itemPage struct {
	Object  string        `json:"object"`
	Data    []events.Item `json:"data"`
	FirstID string        `json:"first_id"`
	LastID  string        `json:"last_id"`
	HasMore bool          `json:"has_more"`
}

func (a *API) inputItems(w http.ResponseWriter, r *http.Request) error {
	id, err := responseID(r)
	if err != nil {
		return err
	}
	ctx, cancel := promptly(r)
	defer cancel()
	items, err := a.gateway.InputItems(ctx, tenantOf(r), id)
	if err != nil {
		return err
	}
	page, err := pageOf(items, r.URL.Query())
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, page)
	return nil
}

func pageOf(items []events.Item, query url.Values) (*itemPage, error) {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "20"))
	if err != nil || limit < 1 || limit > maxPage {
		return nil, events.Invalid("limit", fmt.Sprintf("'limit' must be between 1 and %d.", maxPage))
	}
	switch query.Get("order") {
	case "asc":
	case "desc", "":
		slices.Reverse(items)
	default:
		return nil, events.Invalid("order", "'order' must be asc or desc.")
	}
	from, to := 0, len(items)
	for _, param := range []string{"after", "before"} {
		id := query.Get(param)
		at := slices.IndexFunc(items, func(item events.Item) bool { return item.ID == id })
		switch {
		case id == "":
		case at < 0:
			return nil, events.Invalid(param, fmt.Sprintf("'%s' is %.200q, which is not in the list.", param, id))
		case param == "after":
			from = at + 1
		default:
			to = max(at, from)
		}
	}
	page := &itemPage{Object: "list", HasMore: to-from > limit}
	// Paging backwards gives the items nearest to the cursor.
	if query.Get("before") != "" && query.Get("after") == "" {
		from = max(to-limit, 0)
	}
	page.Data = append([]events.Item{}, items[from:min(to, from+limit)]...)
	if len(page.Data) > 0 {
		page.FirstID, page.LastID = page.Data[0].ID, page.Data[len(page.Data)-1].ID
	}
	return page, nil
}

type modelEntry struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

// describeModel does not pass on the engine's owned_by: a client that saw
// "llamacpp" would take respool to have that server's own routes.
func describeModel(m store.KnownModel) modelEntry {
	return modelEntry{ID: m.Name, Object: "model", Created: m.CreatedAt.Unix(), OwnedBy: "respool"}
}

func (a *API) listModels(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := promptly(r)
	defer cancel()
	models, err := a.gateway.Models(ctx)
	if err != nil {
		return err
	}
	entries := make([]modelEntry, len(models))
	for i, model := range models {
		entries[i] = describeModel(model)
	}
	wire.WriteJSON(w, http.StatusOK, struct {
		Object string       `json:"object"`
		Data   []modelEntry `json:"data"`
	}{"list", entries})
	return nil
}

func (a *API) getModel(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := promptly(r)
	defer cancel()
	model, err := a.gateway.Model(ctx, chi.URLParam(r, "*"))
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, describeModel(model))
	return nil
}
