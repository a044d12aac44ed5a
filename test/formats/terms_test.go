package formats

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
)

// The widest query that format 1 took, and its continuation after the first result.
const (
	oldQuery        = "/buckets/users/index/born_int/-09223372036854775808/9223372036854775807"
	oldContinuation = "AQAFdXNlcnNib3JuX2ludAABf_________9jaGFybGVzAACwuoY"
)

func TestOldRowsAndContinuationsKeepTheirPlacesAmongWideIntegers(t *testing.T) {
	running, admin := start(t, unpack(t, filepath.Join("testdata", "v1", stoppedFile)))
	c := connect(t, running.URL(), admin)
	const below, above = "-9223372036854775809", "9223372036854775808"
	must(t, c.Add(t.Context(), users.Key("wide"), client.Value{Indexes: map[string][]string{"born_int": {above, "0", below}}}))

	var terms []string
	for match, err := range c.Query(t.Context(), client.IndexQuery{Bucket: users, Index: "born_int", Low: below + "0", High: above + "0"}) {
		must(t, err)
		terms = append(terms, match.Term)
	}
	wantEqual(t, "the terms", terms, []string{below, "-1", "0", "1791", "1815", above})

	request, err := http.NewRequest(http.MethodGet, running.URL()+oldQuery+"?continuation="+oldContinuation, nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+admin)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { must(t, response.Body.Close()) }()
	var rest api.Listing
	must(t, json.NewDecoder(response.Body).Decode(&rest))
	wantEqual(t, "the rest", rest.Keys, []api.Bytes{"wide", "charles", "ada"})
}
