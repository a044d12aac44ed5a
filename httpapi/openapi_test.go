package httpapi

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service/auth"
)

type specParameter struct {
	Name, In string
	Required bool
}

type specOperation struct {
	Parameters []specParameter
	Responses  map[string]struct{ Content map[string]yaml.Node }
}

type specPath struct {
	Parameters             []specParameter
	Get, Put, Post, Delete *specOperation
}

func (p specPath) operations() map[string]*specOperation {
	all := map[string]*specOperation{get: p.Get, put: p.Put, post: p.Post, del: p.Delete}
	maps.DeleteFunc(all, func(_ string, op *specOperation) bool { return op == nil })
	return all
}

type spec struct {
	Paths      map[string]specPath
	Components struct {
		Schemas map[string]struct{ Properties map[string]yaml.Node }
	}
}

func servedSpec(t *testing.T) (described spec) {
	if err := yaml.Unmarshal([]byte(newSite(t).get("/openapi.yaml").is(200).body), &described); err != nil {
		t.Fatal(err)
	}
	return described
}

var pathVariable = regexp.MustCompile(`\{(\w+)\}`)

// asset returns the name of a file that the status page loads.
func asset(t *testing.T) string {
	return regexp.MustCompile(`assets/([\w.-]+)`).FindStringSubmatch(newSite(t).get("/admin/").is(200).body)[1]
}

func TestOpenAPIHasExactlyTheRoutersRoutes(t *testing.T) {
	described := servedSpec(t).Paths
	for muxRoute, r := range newRouter(routes()).routes {
		path, _ := muxRoute.GetPathTemplate()
		if _, ok := r.methods[anyMethod]; ok {
			continue // it only says what kvd lacks
		}
		item := described[path]
		delete(described, path)
		if got, want := slices.Sorted(maps.Keys(item.operations())), slices.Sorted(maps.Keys(r.methods)); !slices.Equal(got, want) {
			t.Errorf("%s is described with %v, and takes %v", path, got, want)
		}
		var declared []string
		for _, p := range item.Parameters {
			declared = append(declared, "{"+p.Name+"}")
		}
		if !slices.Equal(declared, pathVariable.FindAllString(path, -1)) {
			t.Errorf("%s declares the variables %v", path, declared)
		}
	}
	for path := range described {
		t.Errorf("%s is described, and is no route", path)
	}
}

func TestEveryDescribedOperationSucceedsAsDescribed(t *testing.T) {
	s := newSite(t)
	s.query = steps([]string{"k"})
	s.setProps("/types/a_bin/props", `"allow_mult":false`).is(204)
	s.setProps("/types/counters/props", `"datatype":"counter"`).is(204)
	s.setProps("/buckets/counters/props", `"allow_mult":true`).is(204)
	for template, item := range servedSpec(t).Paths {
		path := strings.NewReplacer("{file}", asset(t), "{name}", "heap").Replace(template)
		path = strings.NewReplacer("{type}/buckets/{bucket}/datatypes", "counters/buckets/b/datatypes", "{bucket}/counters", "counters/counters").Replace(path)
		path = pathVariable.ReplaceAllString(path, "a_bin")
		for method, op := range item.operations() {
			s.put("/riak/a_bin/a_bin", "v").is(204)
			s.put("/types/a_bin/buckets/a_bin/keys/a_bin", "v").is(204)
			line, body := method+" "+path+"?", `{"props":{}}`
			for _, p := range op.Parameters {
				if p.Required {
					line += p.Name + "=true&"
				}
			}
			switch {
			case strings.Contains(path, "/counters/"):
				body = "1"
			case strings.HasSuffix(template, "{index}"):
				line += "from="
			case path == "/batch":
				body = `{"ops":[]}`
			case path == "/admin/tokens":
				body = `{"name":"t"}`
			case strings.HasPrefix(path, "/admin/"):
				body = ""
			}
			r := s.do(line, body, asJSON)
			response, ok := op.Responses[strconv.Itoa(r.status)]
			mediaType, _, _ := strings.Cut(r.header.Get("Content-Type"), ";")
			_, exact := response.Content[mediaType]
			_, wild := response.Content["*/*"]
			if !ok || r.body != "" && !exact && !wild {
				t.Errorf("%s answers %d with %s, which is not described: %.100q", line, r.status, mediaType, r.body)
			}
		}
	}
}

func TestOpenAPISchemasHaveTheFieldsOfTheirTypes(t *testing.T) {
	schemas := servedSpec(t).Components.Schemas
	for _, typ := range []reflect.Type{
		reflect.TypeFor[api.Batch](), reflect.TypeFor[api.Op](), reflect.TypeFor[api.Content](), reflect.TypeFor[api.Link](),
		reflect.TypeFor[api.Changes](), reflect.TypeFor[api.Event](), reflect.TypeFor[api.StreamError](),
		reflect.TypeFor[api.Exact](), reflect.TypeFor[api.Pair](), reflect.TypeFor[api.Range](),
		reflect.TypeFor[api.BatchResults](), reflect.TypeFor[api.Result](), reflect.TypeFor[api.Sibling](),
		reflect.TypeFor[api.Listing](), reflect.TypeFor[api.Match](), reflect.TypeFor[api.StoredProps](),
		reflect.TypeFor[api.Operation](), reflect.TypeFor[api.Field](), reflect.TypeFor[api.Data](),
		reflect.TypeFor[api.Scope](), reflect.TypeFor[admin.Change](),
		reflect.TypeFor[auth.Token](), reflect.TypeFor[auth.Grant](), reflect.TypeFor[admin.Tokens](), reflect.TypeFor[admin.NewToken](),
		reflect.TypeFor[admin.Rotation](), reflect.TypeFor[admin.OldSecret](),
	} {
		var want []string
		for field := range typ.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" {
				want = append(want, name)
			}
		}
		slices.Sort(want)
		if got := slices.Sorted(maps.Keys(schemas[typ.Name()].Properties)); !slices.Equal(got, want) {
			t.Errorf("%s is described with %v, and has %v", typ, got, want)
		}
	}
	for _, ref := range regexp.MustCompile(`#/components/schemas/(\w+)`).FindAllSubmatch(openAPI, -1) {
		if _, ok := schemas[string(ref[1])]; !ok {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
}
