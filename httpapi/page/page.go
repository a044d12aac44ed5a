// Package page serves the status page. Its files hold no data: the script asks the admin routes for that.
package page

import (
	"embed"
	"net/http"
)

//go:embed index.html assets
var files embed.FS

// policy lets the page load only its own files, and makes the browser refuse to parse any string as markup.
// 'self' takes in stored values too, so nothing may put a user's text in the address of a script or a style.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler answers GET /admin/ and GET /admin/assets/{file}.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /admin/{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	mux.HandleFunc("GET /admin/assets/{file}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "assets/"+r.PathValue("file")) })
	return mux
}

func serve(w http.ResponseWriter, r *http.Request, name string) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, name)
}
