package httpapi

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"github.com/kvd/kvd/internal/admin"
)

// A handler answers a call, or returns an error before it has sent anything.
type handler func(*call) error

// methods maps a method to its handler. GET also answers HEAD.
type methods map[string]handler

const (
	get       = http.MethodGet
	put       = http.MethodPut
	post      = http.MethodPost
	del       = http.MethodDelete
	anyMethod = "*"
)

// A class says how a route's requests are admitted.
type class uint8

const (
	dataRoute  class = iota // needs a node that is ready
	adminRoute              // has its own lane, so that an overloaded node can be managed
	openRoute               // costs nothing, and is never turned away
)

type route struct {
	// path is a mux template. "/P/" stands for both "/" and "/types/{type}/".
	path    string
	class   class
	methods methods
}

// routes lists every route. They are tried in order, so the busiest come first.
func routes() []route {
	objects := methods{get: (*call).getObject, put: (*call).putObject, post: (*call).putObject, del: (*call).deleteObject}
	return []route{
		{"/P/buckets/{bucket}/keys/{key}", dataRoute, objects},
		{"/riak/{bucket}/{key}", dataRoute, objects},
		{"/batch", dataRoute, methods{post: (*call).batch}},
		{"/P/buckets/{bucket}/index/{index}/{term}", dataRoute, methods{get: (*call).queryIndex}},
		{"/P/buckets/{bucket}/index/{index}/{low}/{high}", dataRoute, methods{get: (*call).queryIndex}},
		{"/P/buckets/{bucket}/keys", dataRoute, methods{post: (*call).putObject, get: (*call).listKeys}},
		{"/riak/{bucket}", dataRoute, methods{post: (*call).putObject, get: (*call).getOldBucket, put: (*call).putProps}},
		{"/P/buckets", dataRoute, methods{get: (*call).listBuckets}},
		{"/riak", dataRoute, methods{get: (*call).listBuckets}},
		{"/P/buckets/{bucket}/props", dataRoute, methods{get: (*call).getProps, put: (*call).putProps, del: (*call).resetProps}},
		{"/types/{type}/props", dataRoute, methods{get: (*call).getProps, put: (*call).putProps}},
		{"/props", dataRoute, methods{get: (*call).getStoredProps}},

		{"/", openRoute, methods{get: (*call).home}},
		{"/stats", openRoute, methods{get: (*call).stats}},
		{"/openapi.yaml", openRoute, methods{get: (*call).describeAPI}},
		{"/ping", openRoute, methods{get: (*call).ping}},
		{"/livez", openRoute, methods{get: (*call).live}},
		{"/readyz", openRoute, methods{get: (*call).ready}},

		{"/admin/status", adminRoute, methods{get: (*call).status}},
		{"/admin/join", adminRoute, methods{post: change(admin.Join)}},
		{"/admin/leave", adminRoute, methods{post: change(admin.Leave)}},
		{"/admin/remove", adminRoute, methods{post: change(admin.Remove)}},
		{"/admin/cancel", adminRoute, methods{post: change(admin.Cancel)}},
		{"/admin/replicas", adminRoute, methods{post: change(admin.SetReplicas)}},
		{"/admin/inspect/P/buckets/{bucket}/keys/{key}", adminRoute, methods{get: (*call).inspect}},

		{"/metrics", openRoute, methods{get: notYet("metrics")}},
		{"/P/buckets/{bucket}/keys/{key}/{rest:.+}", openRoute, methods{anyMethod: linkWalk}},
		{"/riak/{bucket}/{key}/{rest:.+}", openRoute, methods{anyMethod: linkWalk}},
		{"/P/buckets/{bucket}/{kind:datatypes|counters}{rest:(?:/.+)?}", openRoute, methods{anyMethod: absent("data types")}},
		{"/mapred", openRoute, methods{anyMethod: absent("MapReduce")}},
		{"/{kind:search|solr}{rest:(?:/.+)?}", openRoute, methods{anyMethod: absent("search")}},
	}
}

type router struct {
	mux    *mux.Router
	routes map[*mux.Route]route
}

func newRouter(routes []route) router {
	rt := router{mux.NewRouter(), make(map[*mux.Route]route)}
	for _, r := range routes {
		rt.routes[rt.mux.Path(strings.Replace(r.path, "/P/", "/", 1))] = r
		if strings.Contains(r.path, "/P/") {
			rt.routes[rt.mux.Path(strings.Replace(r.path, "/P/", "/types/{type}/", 1))] = r
		}
	}
	return rt
}

// match returns the route for a path from rawPath, and the decoded names in it.
func (rt router) match(path string) (route, map[string]string, error) {
	var m mux.RouteMatch
	if !rt.mux.Match(&http.Request{URL: &url.URL{Path: path}}, &m) {
		return route{}, nil, refuse(http.StatusNotFound, "there is no route %.200q; objects are at /buckets/BUCKET/keys/KEY", path)
	}
	for name, raw := range m.Vars {
		decoded, err := url.QueryUnescape(raw) // as in Riak, "+" is a space
		if err != nil {
			return route{}, nil, badRequest("the path is malformed: %v; write a percent sign as %%25", err)
		}
		m.Vars[name] = decoded
	}
	return rt.routes[m.Route], m.Vars, nil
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

// lookup returns the handler for a method, or nil.
func (m methods) lookup(method string) handler {
	if method == http.MethodHead {
		method = get
	}
	if handle, ok := m[method]; ok {
		return handle
	}
	return m[anyMethod]
}

// allow returns the value of an Allow header.
func (m methods) allow() string {
	names := slices.Collect(maps.Keys(m))
	if m[get] != nil {
		names = append(names, http.MethodHead)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
