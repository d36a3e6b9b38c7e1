package api

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-chi/chi/v5"

	"respool/api/internal/dialect"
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
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	items, err := a.gateway.InputItems(ctx, tenantOf(r), id)
	if err != nil {
		return err
	}
	page, err := pageOf(items, r.URL.Query())
	if err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, page)
	return nil
}

func newItemPage(items []events.Item, hasMore bool) *itemPage {
	page := &itemPage{Object: "list", Data: append([]events.Item{}, items...), HasMore: hasMore}
	if len(items) > 0 {
		page.FirstID, page.LastID = items[0].ID, items[len(items)-1].ID
	}
	return page
}

// paging is how a query asks for a page of items.
type paging struct {
	limit         int
	newestFirst   bool
	after, before string
}

func readPaging(query url.Values) (p paging, err error) {
	p = paging{newestFirst: query.Get("order") != "asc", after: query.Get("after"), before: query.Get("before")}
	if p.limit, err = readInt("limit", cmp.Or(query.Get("limit"), "20"), 1, maxPage); err != nil {
		return p, err
	}
	if !slices.Contains([]string{"", "asc", "desc"}, query.Get("order")) {
		return p, events.Invalid("order", "'order' must be asc or desc.")
	}
	return p, nil
}

// backwards reports whether the page is to be the items nearest to the before cursor.
func (p paging) backwards() bool { return p.before != "" && p.after == "" }

func notListed(param, id string) error {
	return events.Invalid(param, fmt.Sprintf("'%s' is %.200q, which is not in the list.", param, id))
}

func pageOf(items []events.Item, query url.Values) (*itemPage, error) {
	p, err := readPaging(query)
	if err != nil {
		return nil, err
	}
	if p.newestFirst {
		slices.Reverse(items)
	}
	from, to := 0, len(items)
	for _, param := range []string{"after", "before"} {
		id := query.Get(param)
		at := slices.IndexFunc(items, func(item events.Item) bool { return item.ID == id })
		switch {
		case id == "":
		case at < 0:
			return nil, notListed(param, id)
		case param == "after":
			from = at + 1
		default:
			to = max(at, from)
		}
	}
	hasMore := to-from > p.limit
	if p.backwards() {
		from = max(to-p.limit, 0)
	}
	return newItemPage(items[from:min(to, from+p.limit)], hasMore), nil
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
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	models, err := a.gateway.Models(ctx)
	if err != nil {
		return err
	}
	entries := make([]modelEntry, len(models))
	for i, model := range models {
		entries[i] = describeModel(model)
	}
	dialect.WriteJSON(w, http.StatusOK, struct {
		Object string       `json:"object"`
		Data   []modelEntry `json:"data"`
	}{"list", entries})
	return nil
}

func (a *API) getModel(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := withQueryTimeout(r)
	defer cancel()
	model, err := a.gateway.Model(ctx, chi.URLParam(r, "*"))
	if err != nil {
		return err
	}
	dialect.WriteJSON(w, http.StatusOK, describeModel(model))
	return nil
}
