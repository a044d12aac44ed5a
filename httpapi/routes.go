package httpapi

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/admin"
)

// A handler answers a call, or returns an error before it has sent anything.
type handler func(*call) error

type endpoint struct {
	rule   rule
	handle handler
}

// methods maps a method to its endpoint. GET also answers HEAD.
type methods map[string]endpoint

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

const objectPath = "/P/buckets/{bucket}/keys/{key}"

// routes lists every route. They are tried in order, so the busiest come first.
func routes() []route {
	store := endpoint{writeHere, (*call).putObject}
	objects := methods{get: {readHere, (*call).getObject}, put: store, post: store, del: {writeHere, (*call).deleteObject}}
	index := methods{get: {readHere, (*call).queryIndex}}
	buckets := methods{get: {seeType, (*call).listBuckets}}
	setProps := endpoint{adminHere, (*call).putProps}
	return []route{
		{objectPath, dataRoute, objects},
		{"/riak/{bucket}/{key}", dataRoute, objects},
		{"/batch", dataRoute, methods{post: {anyToken, (*call).batch}}},
		{"/P/buckets/{bucket}/index/{index}/{term}", dataRoute, index},
		{"/P/buckets/{bucket}/index/{index}/{low}/{high}", dataRoute, index},
		{"/P/buckets/{bucket}/keys", dataRoute, methods{post: store, get: {readHere, (*call).listKeys}}},
		{"/riak/{bucket}", dataRoute, methods{post: store, get: {readHere, (*call).getOldBucket}, put: setProps}},
		{"/P/buckets", dataRoute, buckets},
		{"/riak", dataRoute, buckets},
		{"/P/buckets/{bucket}/props", dataRoute, methods{get: {readHere, (*call).getProps}, put: setProps, del: {adminHere, (*call).resetProps}}},
		{"/types/{type}/props", dataRoute, methods{get: {seeType, (*call).getProps}, put: setProps}},
		{"/props", dataRoute, methods{get: {anyToken, (*call).getStoredProps}}},

		{"/", openRoute, methods{get: {anyone, (*call).home}}},
		{"/stats", openRoute, methods{get: {anyToken, (*call).stats}}},
		{"/openapi.yaml", openRoute, methods{get: {anyone, (*call).describeAPI}}},
		{"/ping", openRoute, methods{get: {anyone, (*call).ping}}},
		{"/livez", openRoute, methods{get: {anyone, (*call).live}}},
		{"/readyz", openRoute, methods{get: {anyone, (*call).ready}}},
		{"/admin", openRoute, methods{get: {anyone, (*call).showPage}}},
		{"/admin/assets/{file}", openRoute, methods{get: {anyone, (*call).showPage}}},

		{"/metrics", adminRoute, methods{get: {anyToken, (*call).scrape}}},
		{"/admin/status", adminRoute, methods{get: {readAll, (*call).status}}}, // a warning may name any key
		{"/admin/inspect/P/buckets/{bucket}/keys/{key}", adminRoute, methods{get: {readHere, (*call).inspect}}},
		{"/admin/join", adminRoute, methods{post: {adminAll, change(admin.Join)}}},
		{"/admin/leave", adminRoute, methods{post: {adminAll, change(admin.Leave)}}},
		{"/admin/remove", adminRoute, methods{post: {adminAll, change(admin.Remove)}}},
		{"/admin/cancel", adminRoute, methods{post: {adminAll, change(admin.Cancel)}}},
		{"/admin/replicas", adminRoute, methods{post: {adminAll, change(admin.SetReplicas)}}},
		{"/admin/tokens", adminRoute, methods{get: {adminAll, (*call).listTokens}, post: {adminAll, (*call).createToken}}},
		{"/admin/tokens/{name}", adminRoute, methods{del: {adminAll, (*call).revokeToken}}},
		{"/debug/pprof", adminRoute, methods{get: {adminAll, (*call).listProfiles}}},
		{"/debug/pprof/{name}", adminRoute, methods{get: {adminAll, (*call).profile}}},

		{"/P/buckets/{bucket}/keys/{key}/{rest:.+}", openRoute, methods{anyMethod: {anyone, linkWalk}}},
		{"/riak/{bucket}/{key}/{rest:.+}", openRoute, methods{anyMethod: {anyone, linkWalk}}},
		{"/P/buckets/{bucket}/{kind:datatypes|counters}{rest:(?:/.+)?}", openRoute, methods{anyMethod: {anyone, absent("data types")}}},
		{"/mapred", openRoute, methods{anyMethod: {anyone, absent("MapReduce")}}},
		{"/{kind:search|solr}{rest:(?:/.+)?}", openRoute, methods{anyMethod: {anyone, absent("search")}}},
	}
}

// lookup returns the endpoint for a method, whose handler is nil if there is none.
func (m methods) lookup(method string) endpoint {
	if method == http.MethodHead {
		method = get
	}
	if e, ok := m[method]; ok {
		return e
	}
	return m[anyMethod]
}

// allow returns the value of an Allow header.
func (m methods) allow() string {
	names := slices.Collect(maps.Keys(m))
	if _, ok := m[get]; ok {
		names = append(names, http.MethodHead)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
