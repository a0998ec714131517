package api

import (
	"net/http"

	"github.com/thalweg-io/thalweg/agent/api/dashboard"
)

// routes is a ServeMux that remembers its patterns, so that they can be held against the OpenAPI document.
type routes struct {
	mux      http.ServeMux
	patterns []string
}

func (r *routes) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	r.patterns = append(r.patterns, pattern)
	r.mux.HandleFunc(pattern, handler)
}

func (r *routes) ServeHTTP(w http.ResponseWriter, request *http.Request) { r.mux.ServeHTTP(w, request) }

// declareWatching adds what people and monitoring systems watch a cluster with.
func (a *API) declareWatching() {
	a.declareOverview()
	a.declareMetrics()
	a.declareProfiles()
	for _, pattern := range dashboard.Patterns {
		a.mux.HandleFunc(pattern, dashboard.Serve)
	}
}
