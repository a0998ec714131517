// Package dashboard serves the web pages, which are built into the binary as they are written: no build step makes
// them. They hold no data, load nothing from another origin, and call the API with the token that the user gives.
package dashboard

import (
	"embed"
	"net/http"
)

//go:embed web
var files embed.FS

// policy lets the page run its own scripts and call its own agent, and forbids turning any text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Patterns are the routes that Serve answers.
var Patterns = []string{"GET /{$}", "GET /web/{file}", "GET /web/lib/{file}"}

// Serve answers a request for the page, or for one of its files.
func Serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	// After an upgrade, old scripts must not meet new ones.
	w.Header().Set("Cache-Control", "no-cache")
	name := r.URL.Path
	if name == "/" {
		name = "/web/index.html"
	}
	http.ServeFileFS(w, r, files, name)
}
