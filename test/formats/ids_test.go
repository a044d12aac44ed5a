package formats

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/kvd/kvd/httpapi/api"
)

// setContext is from a fetch of set/b/k that saw keyed additions.
const setContext = "AAAAApKIBami4Uf90hrN7KZcRKoBAAAAAAAAAAAAAAAAAAAAAAevFx8GzNd/GPbpbGwj3Bap7tAAAAAAARj26WxsAhiwPEjX0A=="

// Receipts on disk hold these IDs. If one changed, a retry after an upgrade would count a second time.
func TestKeyedRequestsKeepTheirIDs(t *testing.T) {
	running, admin := start(t, t.TempDir())
	setLaterProps(t, connect(t, running.URL(), admin))
	const update = `"op":"update","bucket":"b",`
	for _, step := range []struct{ id, op string }{
		{"04d85b3a0ff9d4b9574686272ef8bbe9", `"op":"update","bucket":"later","update":{"datatype":"counter","increment":1}`},
		{"088e235fe354a0211cab891ecf2e4409", update + `"type":"counter","update":{"datatype":"counter","increment":-9007199254740993},"ttl":60`},
		{"53c13da6678e58f31efde6476ce9612c", update + `"type":"gset","update":{"datatype":"gset","add":["b",{"base64":"/w=="},""]}`},
		{"21209f52bf5ade9e72bda0010a423a36", update + `"type":"hll","update":{"datatype":"hll","add":["a","b"]}`},
		{"67d2a6b9b15a62ec8e86ab03e0de6a32", update + `"type":"hll","update":{"datatype":"hll","add":["` + strings.Join(denseMembers, `","`) + `"]}`},
		{"f962dc031949e8ebab4941602461f950", update + `"type":"set","update":{"datatype":"set","add":["b","a"]}`},
		{"b4b1988abe8f341f69173db2787cd528", update + `"type":"set","update":{"datatype":"set","add":["c"],"remove":["a"]}`},
		{"84b9935a6b0f6d8d4d68d76668fc32c0", update + `"type":"set","update":{"datatype":"set","add":["c"],"remove":["a"]},"context":"` + setContext + `"`},
		{"7dbff800c4ca10f7ca7cf561b0bbc283", update + `"type":"map","update":{"datatype":"map","fields":[{"datatype":"counter","name":"n","increment":2},
			{"datatype":"flag","name":"on","flag":true},{"datatype":"flag","name":"off"},
			{"datatype":"map","name":"in","fields":[{"datatype":"register","name":"r","register":"x"},{"datatype":"set","name":"s","add":["a"]}]}]}`},
		{"4e6bbb78a32704c07359551a9c360999", update + `"type":"map","update":{"datatype":"map","remove_fields":[{"datatype":"map","name":"in"}]}`},
		{"a7a9c1fc9ee2b6d301308dfd7e98527a", `"op":"put","bucket":"b","content":{"value":"v","exact":{"meta":[{"name":"UserId","value":"7"},{"name":"two words","value":"x"}]}}`},
	} {
		request, err := http.NewRequest(http.MethodPost, running.URL()+"/batch", strings.NewReader(`{"ops":[{"key":"k","idempotency_key":"i",`+step.op+`}]}`))
		must(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + admin}, "Content-Type": {"application/json"}}
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		var answer api.BatchResults
		must(t, json.NewDecoder(response.Body).Decode(&answer))
		must(t, response.Body.Close())
		if got := answer.Results[0]; got.Status != http.StatusNoContent || got.Request != step.id {
			t.Errorf("the ID is %s, want %s (%d %s): %.200s", got.Request, step.id, got.Status, got.Error, step.op)
		}
	}
}
