// Package console is the web console: static files that need no build step,
// and the shape in which it is shown the workers. The files contain no data and
// need no key. The page gets all else from the API, as any client would.
package console

import (
	"cmp"
	"embed"
	"net/http"
	"path"

	"github.com/go-chi/chi/v5"
)

//go:embed static
var files embed.FS

// policy allows nothing inline and nothing foreign. With no trusted types, the
// browser also refuses every way of turning a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes replaces the host's own table, which may list .js as plain text. A browser refuses such a module.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve sends the file that the route names, or else the page.
func Serve(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(chi.URLParam(r, "file"), "index.html")
	body, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	_, _ = w.Write(body) // fails only if the client has gone
}
