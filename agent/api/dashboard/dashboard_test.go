package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func TestAllThatThePagesLoadIsServedUnderThePolicy(t *testing.T) {
	mux := http.NewServeMux()
	for _, pattern := range Patterns {
		mux.HandleFunc(pattern, Serve)
	}
	get := func(target string) *httptest.ResponseRecorder {
		served := httptest.NewRecorder()
		mux.ServeHTTP(served, httptest.NewRequest(http.MethodGet, target, nil))
		return served
	}
	scripts, _ := fs.Glob(files, "web/*.js")
	reference := regexp.MustCompile(`(?m)(?:^import .* from |(?:src|href)=)"([^"]+)"`)
	types := map[string]string{".js": "javascript", ".css": "text/css", ".svg": "image/svg"}
	loaded := 0
	for _, page := range append(scripts, "") {
		for _, match := range reference.FindAllStringSubmatch(get("/"+page).Body.String(), -1) {
			target := path.Join("/", path.Dir(page), match[1])
			served := get(target)
			if loaded++; served.Code != http.StatusOK || served.Header().Get("Content-Security-Policy") != policy ||
				!strings.Contains(served.Header().Get("Content-Type"), types[path.Ext(target)]) {
				t.Errorf("/%s loads %s: %d, %v", page, match[1], served.Code, served.Header())
			}
		}
	}
	if loaded < len(scripts) {
		t.Errorf("found only %d references", loaded)
	}
	if served := get("/web/missing.js"); served.Code != http.StatusNotFound {
		t.Errorf("a missing file gets %d", served.Code)
	}
}
