package httpapi

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service"
)

// A handler answers a call, or returns an error before it has sent anything.
type handler func(*call) error

type endpoint struct {
	// need is checked before anything of the request is read.
	need   service.Need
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
	batchRoute              // the same, but gives way to single requests
	feedRoute               // has its own lane, to which its handler admits each poll
	adminRoute              // has its own lane, so that an overloaded node can be managed
	openRoute               // costs nothing, and is never turned away
)

type route struct {
	// path is a mux template. "/P/" stands for both "/" and "/types/{type}/".
	path    string
	class   class
	methods methods
}

// routes lists every route. mux tries their regular expressions in order, so the busiest come first.
func routes() []route {
	store := endpoint{service.WriteHere, (*call).putObject}
	objects := methods{get: {service.ReadHere, (*call).getObject}, put: store, post: store, del: {service.WriteHere, (*call).deleteObject}}
	update := endpoint{service.WriteHere, (*call).updateDatatype}
	index := methods{get: {service.ReadHere, (*call).queryIndex}}
	buckets := methods{get: {service.SeeType, (*call).listBuckets}}
	setProps := endpoint{service.AdminHere, (*call).putProps}
	drop := methods{del: {service.AdminHere, (*call).drop}}
	return []route{
		{"/P/buckets/{bucket}/keys/{key}", dataRoute, objects},
		{"/riak/{bucket}/{key}", dataRoute, objects},
		{"/batch", batchRoute, methods{post: {service.AnyToken, (*call).batch}}},
		{"/types/{type}/buckets/{bucket}/datatypes/{key}", dataRoute, methods{get: {service.ReadHere, (*call).fetchDatatype}, post: update}},
		{"/buckets/{bucket}/counters/{key}", dataRoute, methods{get: {service.ReadHere, (*call).getCounter}, post: {service.WriteHere, (*call).incrementCounter}}},
		{"/P/buckets/{bucket}/index/{index}/{term}", dataRoute, index},
		{"/P/buckets/{bucket}/index/{index}/{low}/{high}", dataRoute, index},
		{"/P/buckets/{bucket}/changes", feedRoute, methods{get: {service.ReadHere, (*call).getChanges}}},
		{"/P/buckets/{bucket}/index/{index}", dataRoute, index},
		{"/P/buckets/{bucket}/keys", dataRoute, methods{post: store, get: {service.ReadHere, (*call).listKeys}}},
		{"/types/{type}/buckets/{bucket}/datatypes", dataRoute, methods{post: update}},
		{"/riak/{bucket}", dataRoute, methods{post: store, get: {service.ReadHere, (*call).getOldBucket}, put: setProps}},
		{"/P/buckets", dataRoute, buckets},
		{"/riak", dataRoute, buckets},
		{"/P/buckets/{bucket}/props", dataRoute, methods{get: {service.ReadHere, (*call).getProps}, put: setProps, del: {service.AdminHere, (*call).resetProps}}},
		{"/types/{type}/props", dataRoute, methods{get: {service.SeeType, (*call).getProps}, put: setProps}},
		{"/P/buckets/{bucket}/keys/{key}/preflist", dataRoute, methods{get: {service.ReadHere, (*call).getPreflist}}},
		{"/P/buckets/{bucket}", dataRoute, drop},
		{"/types/{type}", dataRoute, drop},
		{"/props", dataRoute, methods{get: {service.AnyToken, (*call).getStoredProps}}},

		{"/", openRoute, methods{get: {service.Anyone, (*call).home}}},
		{"/stats", openRoute, methods{get: {service.AnyToken, (*call).stats}}},
		{"/openapi.yaml", openRoute, methods{get: {service.Anyone, (*call).describeAPI}}},
		{"/ping", openRoute, methods{get: {service.Anyone, (*call).ping}}},
		{"/livez", openRoute, methods{get: {service.Anyone, (*call).live}}},
		{"/readyz", openRoute, methods{get: {service.Anyone, (*call).ready}}},
		{"/admin", openRoute, methods{get: {service.Anyone, (*call).showPage}}},
		{"/admin/assets/{file}", openRoute, methods{get: {service.Anyone, (*call).showPage}}},

		{"/metrics", adminRoute, methods{get: {service.AnyToken, (*call).scrape}}},
		{"/admin/status", adminRoute, methods{get: {service.ReadAll, (*call).status}}}, // a warning may name any key
		{"/admin/buckets", adminRoute, methods{get: {service.AnyToken, (*call).countBuckets}}},
		{"/admin/top", adminRoute, methods{get: {service.AnyToken, (*call).top}}},
		{"/admin/inspect/P/buckets/{bucket}/keys/{key}", adminRoute, methods{get: {service.ReadHere, (*call).inspect}}},
		{"/admin/join", adminRoute, methods{post: {service.AdminAll, change(admin.Join)}}},
		{"/admin/leave", adminRoute, methods{post: {service.AdminAll, change(admin.Leave)}}},
		{"/admin/remove", adminRoute, methods{post: {service.AdminAll, change(admin.Remove)}}},
		{"/admin/cancel", adminRoute, methods{post: {service.AdminAll, change(admin.Cancel)}}},
		{"/admin/replicas", adminRoute, methods{post: {service.AdminAll, change(admin.SetReplicas)}}},
		{"/admin/tokens", adminRoute, methods{get: {service.AdminAll, (*call).listTokens}, post: {service.AdminAll, (*call).createToken}}},
		{"/admin/tokens/{name}", adminRoute, methods{del: {service.AdminAll, (*call).revokeToken}}},
		{"/admin/tokens/{name}/rotate", adminRoute, methods{post: {service.AdminAll, (*call).rotateToken}}},
		{"/debug/pprof", adminRoute, methods{get: {service.AdminAll, (*call).listProfiles}}},
		{"/debug/pprof/{name}", adminRoute, methods{get: {service.AdminAll, (*call).profile}}},

		{"/P/buckets/{bucket}/keys/{key}/{rest:.+}", openRoute, methods{anyMethod: {service.Anyone, linkWalk}}},
		{"/riak/{bucket}/{key}/{rest:.+}", openRoute, methods{anyMethod: {service.Anyone, linkWalk}}},
		{"/mapred", openRoute, methods{anyMethod: {service.Anyone, absent("MapReduce")}}},
		{"/{kind:search|solr}{rest:(?:/.+)?}", openRoute, methods{anyMethod: {service.Anyone, absent("search")}}},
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
