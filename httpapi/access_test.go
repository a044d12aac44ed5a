package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/ring"
)

// as makes a token, and returns the header that presents it.
func (s *site) as(name string, grants ...auth.Grant) string {
	s.tokens["secret-"+name] = auth.Token{Name: name, Grants: grants}
	return "Authorization: Bearer secret-" + name
}

// grant parses "RIGHT", "RIGHT TYPE" or "RIGHT TYPE BUCKET".
func grant(text string) auth.Grant {
	words := append(strings.Fields(text), "", "")
	return auth.Grant{Right: auth.Right(words[0]), Type: words[1], Bucket: words[2]}
}

// leastNeeded repeats the rules on purpose, so that adding or loosening one takes
// two edits. T is the path's type and B its bucket. "see" is any right within T.
var leastNeeded = map[string]string{
	"/P/buckets/{bucket}/keys/{key}":                 "GET read T B, PUT write T B, POST write T B, DELETE write T B",
	"/riak/{bucket}/{key}":                           "GET read T B, PUT write T B, POST write T B, DELETE write T B",
	"/P/buckets/{bucket}/index/{index}":              "GET read T B",
	"/P/buckets/{bucket}/index/{index}/{term}":       "GET read T B",
	"/P/buckets/{bucket}/index/{index}/{low}/{high}": "GET read T B",
	"/P/buckets/{bucket}/keys/{key}/preflist":        "GET read T B",
	"/P/buckets/{bucket}/changes":                    "GET read T B",
	"/P/buckets/{bucket}/keys":                       "GET read T B, POST write T B",
	"/riak/{bucket}":                                 "GET read T B, POST write T B, PUT admin T B",
	"/types/{type}/buckets/{bucket}/datatypes/{key}": "GET read T B, POST write T B",
	"/types/{type}/buckets/{bucket}/datatypes":       "POST write T B",
	"/buckets/{bucket}/counters/{key}":               "GET read T B, POST write T B",
	"/P/buckets/{bucket}/props":                      "GET read T B, PUT admin T B, DELETE admin T B",
	"/P/buckets/{bucket}":                            "DELETE admin T B",
	"/types/{type}":                                  "DELETE admin T",
	"/types/{type}/props":                            "GET see, PUT admin T",
	"/P/buckets":                                     "GET see",
	"/riak":                                          "GET see",
	"/batch":                                         "POST token",
	"/props":                                         "GET token",
	"/stats":                                         "GET token",
	"/metrics":                                       "GET token",
	"/admin/status":                                  "GET read",
	"/admin/inspect/P/buckets/{bucket}/keys/{key}":   "GET read T B",
	"/admin/buckets":                                 "GET token",
	"/admin/top":                                     "GET token",
	"/admin/join":                                    "POST admin",
	"/admin/leave":                                   "POST admin",
	"/admin/remove":                                  "POST admin",
	"/admin/cancel":                                  "POST admin",
	"/admin/replicas":                                "POST admin",
	"/admin/tokens":                                  "GET admin, POST admin",
	"/admin/tokens/{name}":                           "DELETE admin",
	"/admin/tokens/{name}/rotate":                    "POST admin",
	"/debug/pprof":                                   "GET admin",
	"/debug/pprof/{name}":                            "GET admin",

	"/": "GET nothing", "/openapi.yaml": "GET nothing", "/ping": "GET nothing", "/livez": "GET nothing", "/readyz": "GET nothing",
	"/admin": "GET nothing", "/admin/assets/{file}": "GET nothing",
	"/P/buckets/{bucket}/keys/{key}/{rest:.+}": "* nothing", "/riak/{bucket}/{key}/{rest:.+}": "* nothing", "/mapred": "* nothing",
	"/{kind:search|solr}{rest:(?:/.+)?}": "* nothing",
}

// falling returns the strongest grants that fall short of need.
func falling(need auth.Grant) (short []auth.Grant) {
	if lesser, ok := map[auth.Right]string{auth.Admin: "write", auth.Write: "read"}[need.Right]; ok {
		short = append(short, grant(lesser))
	}
	for _, text := range []string{"admin other", "admin default", "admin t", "admin default other", "admin t other", "admin default b", "admin t b"} {
		if g := grant(text); g.Type != need.Type || g.Bucket != "" && g.Bucket != need.Bucket {
			short = append(short, g)
		}
	}
	return short
}

// examples returns each form of a route as a path, with the type that it names.
func examples(template string) map[string]string {
	path := strings.NewReplacer("{type}", "t", "{bucket}", "b", "{rest:(?:/.+)?}", "").Replace(template)
	path = regexp.MustCompile(`\{kind:(\w+).*?\}`).ReplaceAllString(path, "$1")
	path = regexp.MustCompile(`\{.*?\}`).ReplaceAllString(path, "a_bin")
	forms := map[string]string{strings.Replace(path, "/P/", "/", 1): "default"}
	if strings.Contains(path, "/P/") {
		forms[strings.Replace(path, "/P/", "/types/default/", 1)] = "default"
	}
	if typed := strings.Replace(path, "/P/", "/types/t/", 1); strings.Contains(typed+"/", "/types/t/") {
		forms[typed] = "t"
	}
	return forms
}

func TestEveryEndpointDemandsWhatItShould(t *testing.T) {
	wanted := maps.Clone(leastNeeded)
	for _, r := range routes() {
		needs := map[string]string{}
		for item := range strings.SplitSeq(wanted[r.path], ", ") {
			method, need, _ := strings.Cut(item, " ")
			needs[method] = need
		}
		delete(wanted, r.path)
		if !slices.Equal(slices.Sorted(maps.Keys(needs)), slices.Sorted(maps.Keys(r.methods))) {
			t.Errorf("say in leastNeeded what each method of %s needs", r.path)
			continue
		}
		for path, bucketType := range examples(r.path) {
			for method, need := range needs {
				for _, method := range map[string][]string{get: {get, http.MethodHead}, put: {put}, post: {post}, del: {del}, anyMethod: {get, put}}[method] {
					checkAccess(t, method+" "+path+"?keys=true&buckets=true", strings.NewReplacer("T", bucketType, "B", "b").Replace(need), bucketType)
				}
			}
		}
	}
	for path := range wanted {
		t.Errorf("%s is no route", path)
	}
}

func checkAccess(t *testing.T, line, need, bucketType string) {
	s := newSite(t)
	defer s.server.Close()
	s.props[ring.Scope{Type: "t"}] = map[string]string{"datatype": `"set"`}
	queries := 0
	s.query = func(coordinator.Query) (coordinator.Page, error) { queries++; return coordinator.Page{}, nil }
	const body = `{"props":{"r":1}}`
	outcome := "X-Kvd-Outcome: not-applied"
	if strings.HasPrefix(line, get) || strings.HasPrefix(line, http.MethodHead) {
		outcome = "X-Kvd-Outcome: "
	}

	enough, tooFew := []string{s.as("bare")}, [][]auth.Grant(nil)
	switch {
	case need == "nothing":
		enough = nil
	case need == "token", need == "see" && bucketType == "default":
	case need == "see":
		enough, tooFew = []string{s.as("least", grant("read t b"))}, [][]auth.Grant{nil, {grant("admin default"), grant("admin other")}}
	default:
		enough, tooFew = []string{s.as("least", grant(need))}, [][]auth.Grant{nil, falling(grant(need))}
	}
	if need != "nothing" {
		revoked := s.as("revoked", grant("admin"))
		delete(s.tokens, "secret-revoked")
		for _, header := range []string{"X-None: none", "Authorization: Bearer wrong", revoked} {
			s.do(line, body, asJSON, header).is(401, outcome, "WWW-Authenticate: Bearer realm=\"kvd\"\nBasic realm=\"kvd\"")
		}
	}
	for _, grants := range tooFew {
		s.do(line, body, asJSON, s.as("few", grants...)).is(403, outcome, "WWW-Authenticate: ")
	}
	if queries+len(s.reads)+len(s.writes)+len(s.changes)+len(s.created)+len(s.revoked) > 0 || len(s.props) != 1 || len(s.props[ring.Scope{Type: "t"}]) != 1 {
		t.Errorf("%s was refused, and reached the cluster", line)
	}
	if r := s.do(line, body, append(enough, asJSON)...); r.status == 401 || r.status == 403 || strings.Contains(r.body, "no route") {
		t.Errorf("%s is refused to one who has %q: %s", line, need, r.body)
	}
}

func TestAnEndpointWithoutARuleLetsNobodyIn(t *testing.T) {
	n := newNode()
	h := n.handler(n, 0)
	h.router = newRouter([]route{{"/new", openRoute, methods{get: {handle: (*call).live}}}})
	serve(t, h, "GET /new", nil, 0).is(403)
}

func TestWaysToPresentASecret(t *testing.T) {
	s := newSite(t)
	s.as("a")
	basic := func(text string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(text)) }
	for _, good := range []string{"Bearer secret-a", "bearer  secret-a", basic("riak:secret-a"), basic(":secret-a")} {
		s.get("/stats", "Authorization: "+good).is(200)
	}
	for _, bad := range []string{"secret-a", "Bearer", "Bearer secret-a2", "Digest secret-a", "Basic secret-a", basic("secret-a:"), basic("secret-a")} {
		if r := s.get("/stats", "Authorization: "+bad).is(401); strings.Contains(r.body, "secret-a") {
			t.Errorf("the refusal repeats the secret: %s", r.body)
		}
	}
	s.get("/stats", "Sec-Fetch-Site: same-origin").is(401, `WWW-Authenticate: Bearer realm="kvd"`)
}

func TestARefusalIsTheSameWhateverExists(t *testing.T) {
	s := newSite(t)
	root, outsider := s.as("root", grant("admin")), s.as("outsider", grant("admin other"))
	refusals := func() (bodies []string) {
		for _, line := range []string{
			"GET /types/t" + k, "DELETE /types/t" + k, "GET /types/t/props", "GET /types/t/buckets?buckets=true",
			"GET /types/t/buckets/b/props", "GET /admin/inspect/types/t" + k,
		} {
			bodies = append(bodies, s.do(line, "", outsider, "If-Match: *").is(403, "X-Riak-Vclock: ").body)
		}
		return bodies
	}
	before := refusals()
	s.do("PUT /types/t/props", `{"props":{}}`, asJSON, root).is(204)
	s.put("/types/t"+k, "v", root).is(204)
	if after := refusals(); !slices.Equal(before, after) {
		t.Errorf("got %q, and then %q", before, after)
	}
}

func TestANodeThatIsNotReadyCallsNoSecretWrong(t *testing.T) {
	s := newSite(t)
	root := s.as("root", grant("admin"))
	s.unready = errors.New("joining")
	s.put(k, "v").is(401)
	s.put(k, "v", "Authorization: Bearer unheard-of").is(503, "X-Kvd-Outcome: not-applied")
	s.do("POST /admin/leave", "", "Authorization: Bearer unheard-of").is(503, "X-Kvd-Outcome: not-applied")
	if len(s.changes) > 0 {
		t.Error("an unknown secret changed the cluster")
	}
	s.get("/metrics", root).is(200).holds("kvd_ready 1\n")
}

func TestEachOperationOfABatchNeedsItsRight(t *testing.T) {
	s := newSite(t)
	r := s.do("POST /batch", `{"ops":[
		{"op":"put","bucket":"mine","key":"k","content":{"value":"v"}},
		{"op":"get","type":"default","bucket":"mine","key":"k"},
		{"op":"get","bucket":"shown","key":"k"},
		{"op":"put","bucket":"shown","key":"k","content":{"value":"v"}},
		{"op":"delete","bucket":"shown","key":"k"},
		{"op":"get","bucket":"hidden","key":"k"},
		{"op":"get","type":"absent","bucket":"mine","key":"k"}]}`,
		asJSON, s.as("app", grant("write default mine"), grant("read default shown"))).is(200)
	var got api.BatchResults
	if err := json.Unmarshal([]byte(r.body), &got); err != nil {
		t.Fatal(err)
	}
	var statuses []int
	for _, result := range got.Results {
		statuses = append(statuses, result.Status)
	}
	if !slices.Equal(statuses, []int{204, 200, 404, 403, 403, 403, 403}) || got.Results[3].Outcome != api.NotApplied {
		t.Errorf("got %s", r.body)
	}
	if len(s.writes) != 1 || len(s.reads) != 2 {
		t.Errorf("the store got %v and %v", s.writes, s.reads)
	}
}

func TestListingsShowOnlyWhatTheTokenMayRead(t *testing.T) {
	s := newSite(t)
	for _, scope := range []ring.Scope{{Bucket: "a"}, {Bucket: "b"}, {Type: "t"}, {Type: "t", Bucket: "a"}, {Type: "t", Bucket: "c"}, {Type: "u"}} {
		s.props[scope] = map[string]string{}
	}
	s.query = steps([]string{"a", "b", "c", "\xff"})
	app := s.as("app", grant("read default b"), grant("write t c"))
	s.get("/buckets?buckets=true", app).is(200).mentions(`{"buckets":["b"]}`)
	s.get("/types/t/buckets?buckets=true", app).is(200).mentions(`{"buckets":["c"]}`)
	s.get("/riak?buckets=stream", s.as("bare")).is(200).holds(`{"buckets":[]}`)
	s.get("/props", app).is(200).holds(`{"scopes":[{"bucket":"b","props":{}},{"type":"t","props":{}},{"type":"t","bucket":"c","props":{}}]}` + "\n")
}
