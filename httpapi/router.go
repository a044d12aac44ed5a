package httpapi

import (
	"cmp"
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
	// objects is the route of objectPath, if it comes first. Nearly every request
	// takes it, and mux would cost more than all else that this package does for one.
	objects *route
}

// A match is a route, and the decoded names in the path that led to it.
type match struct {
	route
	key object.Key
	// names has the variables that are no part of the key.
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
	if routes[0].path == objectPath {
		rt.objects = &routes[0]
	}
	return rt
}

// match takes a path from rawPath.
func (rt router) match(path string) (match, error) {
	if key, ok := cutObjectPath(path); ok && rt.objects != nil {
		return match{route: *rt.objects, key: key}, nil
	}
	var m mux.RouteMatch
	if !rt.mux.Match(&http.Request{URL: &url.URL{Path: path}}, &m) {
		return match{}, refuse(http.StatusNotFound, "there is no route %.200q; objects are at /buckets/BUCKET/keys/KEY", path)
	}
	for name, raw := range m.Vars {
		decoded, err := url.QueryUnescape(raw) // as in Riak, "+" is a space
		if err != nil {
			return match{}, badRequest("the path is malformed: %v; write a percent sign as %%25", err)
		}
		m.Vars[name] = decoded
	}
	return match{rt.routes[m.Route], service.KeyOf(m.Vars["type"], m.Vars["bucket"], m.Vars["key"]), m.Vars}, nil
}

// cutObjectPath returns the key in a well-formed path of the form objectPath.
func cutObjectPath(path string) (object.Key, bool) {
	bucketType, path, typeErr := cutName(path, "/types/")
	bucket, path, bucketErr := cutName(path, "/buckets/")
	name, path, nameErr := cutName(path, "/keys/")
	return service.KeyOf(bucketType, bucket, name), bucket != "" && name != "" && path == "" && cmp.Or(typeErr, bucketErr, nameErr) == nil
}

// cutName decodes the segment after the prefix. If there is none, all of the path is left.
func cutName(path, prefix string) (name, rest string, err error) {
	after, found := strings.CutPrefix(path, prefix)
	segment, _, _ := strings.Cut(after, "/")
	if !found || segment == "" {
		return "", path, nil
	}
	name, err = url.QueryUnescape(segment)
	return name, after[len(segment):], err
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
