package secure

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type route struct {
	method, path string
	open         bool // it needs no token
}

// variable matches a name in a path, as the description or the manual writes it.
var variable = regexp.MustCompile(`\{\w+\}|\b[A-Z]+\b`)

// line returns a request to the route, with name for each variable.
func (r route) line(name string) string {
	return strings.ToUpper(r.method) + " " + variable.ReplaceAllString(r.path, name)
}

// routesIn reads the OpenAPI description, which has exactly the router's routes, as httpapi's tests check.
func routesIn(t *testing.T, description string) (routes []route) {
	var api struct {
		Paths map[string]map[string]yaml.Node
	}
	check(t, yaml.Unmarshal([]byte(description), &api))
	for path, item := range api.Paths {
		delete(item, "parameters")
		for method, node := range item {
			var op struct{ Security *[]yaml.Node }
			check(t, node.Decode(&op))
			routes = append(routes, route{method, path, op.Security != nil})
		}
	}
	if len(routes) == 0 {
		t.Fatal("the description has no routes")
	}
	return routes
}

func TestTheManualListsExactlyTheRoutes(t *testing.T) {
	described, listed := map[string]bool{}, map[string]bool{}
	add := func(to map[string]bool, r route) { to[strings.TrimSuffix(r.line("*"), "/")] = true }
	for _, r := range routesIn(t, read(t, "../../httpapi/openapi.yaml")) {
		add(described, r)
	}
	rows, anyType := regexp.MustCompile("(?m)^\\| `(.+?)` \\| ((?:GET|PUT|POST|DELETE| )+) \\|"), regexp.MustCompile(`/?\bP/`)
	for _, row := range rows.FindAllStringSubmatch(read(t, "../../docs/api.md"), -1) {
		for path := range strings.SplitSeq(row[1], "`, `") {
			for method := range strings.FieldsSeq(row[2]) {
				add(listed, route{method: method, path: anyType.ReplaceAllString(path, "/")})
				add(listed, route{method: method, path: anyType.ReplaceAllString(path, "/types/T/")})
			}
		}
	}
	all := maps.Clone(described)
	maps.Copy(all, listed)
	for _, line := range slices.Sorted(maps.Keys(all)) {
		if described[line] != listed[line] {
			t.Errorf("%s: in openapi.yaml %t, in docs/api.md %t", line, described[line], listed[line])
		}
	}
}
