package backup

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/riak"
)

// only makes these the bucket's keys.
func (m *mockRiak) only(keys map[string]answer) {
	var listing strings.Builder
	for name, a := range keys {
		fmt.Fprintf(&listing, `{"keys":[%q]}|`, name)
		m.set(keysPath+"/"+name, a)
	}
	m.set(keysPath, answer{200, jsonHeader, listing.String() + `{"keys":[]}`})
}

func withHeaders(lines string) answer { return answer{200, "Content-Type: text/plain\n" + lines, "v"} }

func withTerms(index string, terms ...string) client.Value {
	v := text("v")
	v.Indexes = map[string][]string{index: terms}
	return v
}

func withMeta(meta map[string]string) client.Value {
	v := text("v")
	v.Meta = meta
	return v
}

func TestHTTPCopiesRightlyOrNamesTheKey(t *testing.T) {
	s, b := newSite(t, 1, 3), client.Bucket{Name: "my b"}
	mock, url := newMockRiak(t)
	mock.set("/buckets/my+b/props", answer{200, jsonHeader + "\nVia: a proxy\nServer: MochiWeb", `{"props":{"allow_mult":true}}`})
	mock.set(indexPath("name_bin"),
		answer{200, jsonHeader, `{"results":[{"Ann":"mixed"},{"John":"two"},{"Smith":"two"},{"Smith ":"spaced"}],"continuation":"g2g="}`},
		answer{200, jsonHeader, `{"results":[{"Smith, John":"mixed"},{"Smith, John":"one"},{"Smith, John":"part"}]}`})
	keys := map[string]answer{
		"one":   withHeaders("x-riak-index-name_bin: Smith, John"),
		"two":   withHeaders("x-riak-index-name_bin: Smith, John"),
		"mixed": withHeaders("x-riak-index-name_bin: Smith, John, Ann"),
		"part":  {300, partsHeader, parts("Content-Type: text/plain\nx-riak-index-name_bin: Smith, John\n\nv", "Content-Type: text/plain\nX-Riak-Meta-Server: eu\n\nv")},
		"meta": withHeaders(`X-Riak-Meta-By: bob
			Via: a proxy
			Server: MochiWeb
			X-Riak-Vclock: a85h
			Vary: Accept, Accept-Encoding
			ETag: "5xQ2mT"
			Last-Modified: Mon, 02 Jan 2006 15:04:05 GMT`),
		"lone":     withHeaders("x-riak-index-unqueried_bin: a,b\xff"),
		"wide":     withHeaders("x-riak-index-id_int: -30000000000000000000, 7"),
		"spaced":   withHeaders("x-riak-index-name_bin: Smith "),
		"doubtful": withHeaders("x-riak-index-unqueried_bin: Smith, John"),
	}
	named := []string{"spaced", "doubtful"}
	// Each is how Riak shows an entry that was written over Protocol Buffers.
	for _, header := range []string{
		"userId: ada", "link: mine", "Date: Monday", "Date: Mon, 02 Jan 2006 15:04:05 GMT", `ETag: "5xQ2mT", mine`, "Vary: Accept-Encoding, mine",
		"Last-Modified: Mon, 02 Jan 2006 15:04:05 GMT, mine", "Content-Type: mine", "Content-Encoding: gzip, mine", "Via: mine, a proxy",
		"Server: mine", "Accept-Ranges: mine", "X-Riak-Deleted: true", "X-Kvd-Expires: 2001-01-01T00:00:00Z", "X-Kvd-Meta-A: %41",
	} {
		name := fmt.Sprint("alone", len(named))
		keys[name], named = withHeaders(header), append(named, name)
	}
	for _, header := range []string{
		"server: eu", "X-Riak-Meta-By:  ada", "X-Riak-Meta-By: ada ", "X-Riak-Meta-By: ada\nX-Riak-Meta-by: bob", "Etag: 5xQ2mT\netag: mine", "X-Riak-Deleted: true",
	} {
		name := fmt.Sprint("part", len(named))
		keys[name], named = answer{300, partsHeader, parts("Content-Type: text/plain\n"+header+"\n\nv", tombstone)}, append(named, name)
	}
	for i := range maxNamedFailures {
		name := fmt.Sprint("binary", i)
		keys[name], named = withHeaders("x-riak-index-hash_bin: a\x01b"), append(named, name)
	}
	mock.only(keys)

	_, notes, err := s.copyFrom(url, time.Second, "")
	wantError(t, err, "43 of 50 keys could not be loaded (see above)")
	wantError(t, errors.New(notes), "gives no sign of metadata")
	for _, name := range named {
		wantError(t, errors.New(notes), fmt.Sprintf("%s: ", b.Key(name)))
	}
	wantEqual(t, s.holds(b), map[client.Key][]client.Value{
		b.Key("one"):   {withTerms("name_bin", "Smith, John")},
		b.Key("two"):   {withTerms("name_bin", "John", "Smith")},
		b.Key("mixed"): {withTerms("name_bin", "Ann", "Smith, John")},
		b.Key("part"):  {withTerms("name_bin", "Smith, John"), withMeta(map[string]string{"server": "eu"})},
		b.Key("meta"):  {withMeta(map[string]string{"by": "bob"})},
		b.Key("lone"):  {withTerms("unqueried_bin", "a,b\xff")},
		b.Key("wide"):  {withTerms("id_int", "-30000000000000000000", "7")},
	})
}

func TestAStalledListingEndsAtItsTimeout(t *testing.T) {
	stalled := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(`{"keys":["a"]}`))
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(20 * time.Second):
		}
	}))
	defer stalled.Close()
	for _, url := range []string{stalled.URL, (&mockPB{stalls: true}).start(t)} {
		source, err := riak.At(riak.Config{URL: url, RetryFor: time.Minute, ListTimeout: time.Millisecond})
		must(t, err)
		wantError(t, source.Keys(t.Context(), client.Bucket{Name: "b"}, func(string) error { return nil }), "within the timeout of 1ms")
		source.Close()
	}
}
