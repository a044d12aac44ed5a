package httpapi

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/gorilla/mux"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

type router struct {
	mux    *mux.Router
	routes map[*mux.Route]route
}

// A match is a route, and the decoded names in the path that led to it.
type match struct {
	route
	key object.Key
	// names has all the variables of the path.
	names map[string]string
}

func newRouter(routes []route) router {
	rt := router{mux: mux.NewRouter(), routes: make(map[*mux.Route]route)}
	for _, r := range routes {
		rt.routes[rt.mux.Path(strings.Replace(r.path, "/P/", "/", 1))] = r
		if strings.Contains(r.path, "/P/") {
			rt.routes[rt.mux.Path(strings.Replace(r.path, "/P/", "/types/{type}/", 1))] = r
		}
	}
	return rt
}

// match finds the route of a request, whose path has been through rawPath.
func (rt router) match(r *http.Request, path string) (match, error) {
	if path != r.URL.Path {
		r = &http.Request{URL: &url.URL{Path: path}} // mux looks at nothing else
	}
	var m mux.RouteMatch
	if !rt.mux.Match(r, &m) {
		return match{}, refuse(http.StatusNotFound, "there is no route %.200q; objects are at /buckets/BUCKET/keys/KEY", path)
	}
	for name, raw := range m.Vars {
		decoded, err := url.QueryUnescape(raw) // as in Riak, "+" is a space
		if err != nil {
			return match{}, badRequest("the path is malformed: %v; write a percent sign as %%25", err)
		}
		if decoded != raw {
			m.Vars[name] = decoded
		}
	}
	return match{rt.routes[m.Route], service.KeyOf(m.Vars["type"], m.Vars["bucket"], m.Vars["key"]), m.Vars}, nil
}

// rawPath returns the path as the client sent it, less doubled and trailing slashes.
//
// EscapedPath, which mux would use, will not do alone. If the client left any
// unusual byte unescaped, it encodes the decoded path afresh, which turns %2F
// into a separator and %2B into a space.
func rawPath(u *url.URL) string {
	path := u.RawPath
	if path == "" {
		path = u.EscapedPath()
	}
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	if len(path) > 1 {
		path = strings.TrimSuffix(path, "/")
	}
	return path
}
