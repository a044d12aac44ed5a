package httpapi

import (
	_ "embed"
	"net/http"
	"strings"

	"github.com/munnerz/goautoneg"
)

// riakVersion is that of the API which kvd follows. Riak's clients choose their features by it.
const riakVersion = "3.0.16"

//go:embed openapi.yaml
var openAPI []byte

const homePage = `<!doctype html>
<title>kvd</title>
<h1>kvd</h1>
<ul>
<li><a href="/admin/">Status</a>
<li><a href="/buckets?buckets=true">Buckets</a>
<li><a href="/openapi.yaml">OpenAPI description</a>
</ul>
`

// home lists only what kvd has: a client takes a missing name for a missing feature.
func (c *call) home() error {
	c.header.Set("Vary", "Accept")
	if goautoneg.Negotiate(strings.Join(c.r.Header["Accept"], ","), []string{"text/html", jsonType}) != jsonType {
		c.send(http.StatusOK, "text/html; charset=utf-8", []byte(homePage))
		return nil
	}
	return sendJSON(c, map[string]string{
		"riak_kv_wm_bucket_type": "/types",
		"riak_kv_wm_buckets":     "/buckets",
		"riak_kv_wm_counter":     "/buckets",
		"riak_kv_wm_crdt":        "/types",
		"riak_kv_wm_index":       "/buckets",
		"riak_kv_wm_keylist":     "/buckets",
		"riak_kv_wm_object":      "/buckets",
		"riak_kv_wm_preflist":    "/types",
		"riak_kv_wm_props":       "/buckets",
		"riak_kv_wm_ping":        "/ping",
		"riak_kv_wm_stats":       "/stats",
	})
}

// stats must cost nothing: Riak's Python client asks on every new connection.
func (c *call) stats() error {
	return sendJSON(c, map[string]string{"server": "kvd", "riak_kv_version": riakVersion, "riak_core_version": riakVersion})
}

func (c *call) describeAPI() error {
	c.send(http.StatusOK, "application/yaml", openAPI)
	return nil
}
