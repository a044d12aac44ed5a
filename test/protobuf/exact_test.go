package protobuf

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	goclient "github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/riak"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/rig"
)

// awkward has a type and metadata that headers cannot carry as they are.
const awkward = `value:"\x00\xff" content_type:"Text/HTML" charset:"UTF-8" content_encoding:"GZip"
	usermeta{key:"UserId" value:"7"} usermeta{key:"a\r\nInjected: 1" value:"\r\n\r\n"} usermeta{key:"\xff" value:"\xfe"} usermeta{key:"" value:""}
	usermeta{key:"X-Riak-Meta-By" value:"ada"} usermeta{key:"userid" value:"8"} usermeta{key:"Server" value:" eu "}
	indexes{key:"id_int" value:"-30000000000000000000"} indexes{key:"name_bin" value:"\x00\n\xff"} indexes{key:"name_bin" value:"Smith, John"}
	links{bucket:"Z \xff" key:"k/1" tag:"\"Up\""} links{bucket:"a" key:"a" tag:""}`

var exactContents = []string{
	awkward, `value:""`, `value:"" charset:"utf-8"`, `value:"v" content_type:"json"`, `value:"v" content_type:"a/b\r\nInjected: 1"`,
	`value:"v" content_type:"text/plain;charset=utf-8"`, `value:"v" content_type:"text/plain" usermeta{key:"b" value:""} usermeta{key:"a" value:""}`,
	`value:"v" content_type:"text/plain" usermeta{key:"x-riak-meta-a" value:"1"}`,
}

// A site is one node, with a client for each protocol.
type site struct {
	client
	*goclient.Client
	cluster *rig.Cluster
}

func newSite(t *testing.T) site {
	cluster := newCluster(t, rig.Config{Nodes: 1})
	c, err := goclient.New(goclient.Config{URLs: cluster.URLs()})
	must(t, err)
	t.Cleanup(c.Close)
	return site{connect(t, cluster), c, cluster}
}

// contents returns a key's, without what each write chooses anew, and in an order that does not depend on the writes'.
func (c client) contents(key string) *riakpb.GetResponse {
	c.t.Helper()
	return ordered(c.read(key).Content)
}

func ordered(contents []*riakpb.Content) *riakpb.GetResponse {
	for _, content := range contents {
		content.Vtag, content.LastMod, content.LastModUsecs = nil, nil, nil
	}
	slices.SortFunc(contents, func(a, b *riakpb.Content) int { return strings.Compare(a.String(), b.String()) })
	return &riakpb.GetResponse{Content: contents}
}

func (c client) holds(key string, contents ...string) {
	c.t.Helper()
	want := ordered(parse(c.t, get.response, "content{"+strings.Join(contents, "} content{")+"}").(*riakpb.GetResponse).Content)
	if got := c.contents(key); !proto.Equal(got, want) {
		c.t.Errorf("%s holds\n%v\nwant\n%v", key, got, want)
	}
}

// silent fails on a note.
type silent struct{ t testing.TB }

func (silent) Stage(string, int64) {}
func (silent) Advance(int)         {}
func (s silent) Note(text string)  { s.t.Error(text) }

var limits = backup.Limits{MaxValueBytes: maxValueBytes, MaxSiblingBytes: maxValueBytes, MaxSiblings: 100}

func TestEveryKindOfValueIsCopiedExactly(t *testing.T) {
	t.Parallel()
	const siblings = `type:"multi" bucket:"b" key:"\xff\x00" `
	updates := map[string]string{
		"counter": `counter{increment:-9007199254740993}`, "set": `set{adds:["","\xff"]}`, "gset": `gset{adds:["","\xff"]}`, "hll": `hll{adds:["a","b"]}`,
		"map": `map{updates{field{name:"\xff" type:MAP} map{updates{field{name:"r" type:REGISTER} register:"\xfe"} updates{field{name:"f" type:FLAG} flag:DISABLE}}}
			updates{field{name:"x" type:COUNTER} counter{increment:0}} updates{field{name:"x" type:SET} set{adds:"a"}} updates{field{name:"x" type:FLAG} flag:ENABLE}}`,
	}
	source := newSite(t)
	must(t, source.AskForAdditions())
	for _, content := range exactContents {
		source.do(put, siblings+`content{`+content+`}`)
	}
	source.holds(siblings, exactContents...)
	source.do(put, `bucket:"b" key:"brief" ttl:3600 content{`+awkward+`}`)
	source.do(setBucket, `bucket:"b" props{allow_mult:true}`)
	source.do(updateCounter, k+`amount:-5`)
	types := []string{"", "multi"}
	for kind, op := range updates {
		source.do(update, k+`type:"`+kind+`" ttl:3600 op{`+op+`}`)
		types = append(types, kind)
	}

	for name, carry := range map[string]func(*testing.T, *backup.Job){
		"import": func(t *testing.T, job *backup.Job) {
			from, err := riak.At(riak.Config{URL: "pb://" + source.cluster.Machine(0).PBAddr})
			must(t, err)
			defer from.Close()
			for _, bucketType := range types {
				must(t, job.FromRiak(t.Context(), from, bucketType, nil, limits))
			}
		},
		"backup": func(t *testing.T, job *backup.Job) {
			var file bytes.Buffer
			must(t, backup.New(source.Client, silent{t}).Backup(t.Context(), &file))
			must(t, job.Restore(t.Context(), bytes.NewReader(file.Bytes()), backup.RestoreOptions{}))
		},
		"export": func(t *testing.T, job *backup.Job) {
			for _, bucketType := range types {
				var file bytes.Buffer
				b := goclient.Bucket{Type: bucketType, Name: "b"}
				must(t, backup.New(source.Client, silent{t}).Export(t.Context(), b, &file))
				must(t, job.Import(t.Context(), b, bytes.NewReader(file.Bytes()), limits))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			target, source := newSite(t), client{source.Conn, t}
			must(t, target.AskForAdditions())
			target.do(setBucket, `bucket:"b" props{allow_mult:true}`)
			carry(t, backup.New(target.Client, silent{t}))
			target.holds(siblings, exactContents...)
			if got, want := target.contents(`bucket:"b" key:"brief"`), source.contents(`bucket:"b" key:"brief"`); !proto.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			target.gets(getCounter, k, `value:-5`)
			for kind := range updates {
				key := k + `type:"` + kind + `" `
				if got, want := target.do(fetch, key+`include_context:false`), source.do(fetch, key+`include_context:false`); !proto.Equal(got, want) {
					t.Errorf("got %v, want %v", got, want)
				}
				if got, want := target.read(key).Content[0].GetExpires(), source.read(key).Content[0].GetExpires(); got != want || want == 0 {
					t.Errorf("the %s expires at %d, want %d", kind, got, want)
				}
			}
			again := backup.New(target.Client, silent{t})
			carry(t, again)
			if counts := again.Counts(); counts.Written > 0 {
				t.Errorf("a second copy gave %+v", counts)
			}
		})
	}
}

func TestHeadersShowOnlyTheNormalForm(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	read := func(path string) (http.Header, string) {
		request, err := http.NewRequest(http.MethodGet, s.cluster.URL(0)+path, nil)
		must(t, err)
		request.Header.Set("Accept", "multipart/mixed")
		request.Header.Set("Accept-Encoding", "identity")
		response, err := s.cluster.HTTP.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		return response.Header, string(body)
	}
	s.do(put, k+`content{`+awkward+`}`)
	header, _ := read("/buckets/b/keys/k")
	for name, want := range map[string]string{
		"Content-Type": "text/html; charset=UTF-8", "X-Riak-Meta-Userid": "7, 8", "X-Riak-Meta-By": "ada", "X-Kvd-Meta-Server": "+eu+",
		"X-Kvd-Normalized": "true", "Injected": "",
	} {
		if got := header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	for _, content := range exactContents {
		s.do(put, k+`type:"multi" content{`+content+`}`)
	}
	if _, parts := read("/types/multi/buckets/b/keys/k"); strings.Contains(parts, "Injected") || strings.Count(parts, "X-Kvd-Normalized") != len(exactContents)-1 {
		t.Errorf("the parts are %q", parts)
	}

	// So a copy over HTTP names such a key.
	from, err := riak.At(riak.Config{URL: s.cluster.URL(0)})
	must(t, err)
	defer from.Close()
	if _, err := from.Get(t.Context(), goclient.Bucket{Name: "b"}.Key("k")); err == nil || !strings.Contains(err.Error(), "a pb:// source can copy it") {
		t.Errorf("a read over HTTP: %v", err)
	}

	// What no header shows still counts toward their limit.
	s.isRefused(put, k+`content{value:"" `+strings.Repeat(`usermeta{key:""} `, 4000)+`}`, "the value's type, metadata")
	s.isRefused(put, k+`content{value:"" content_type:"`+strings.Repeat("x", 13<<10)+`"}`, "the value's type, metadata")
}

func TestTheGoClientChangesOnlyWhatItMeansTo(t *testing.T) {
	t.Parallel()
	const (
		start, id, by = `value:"v" content_type:"Text/HTML" `, `usermeta{key:"UserId" value:"7"} `, `usermeta{key:"By" value:"a"} usermeta{key:"by" value:"b"} `
		odd           = `usermeta{key:"two words" value:"x"} `
	)
	s, key := newSite(t), goclient.Bucket{Name: "b"}.Key("k")
	for want, change := range map[string]func(*goclient.Value){
		start + id + by + odd:                              func(*goclient.Value) {},
		start + id + by + odd + " ":                        func(v *goclient.Value) { v.ContentType, v.Meta = "", nil },
		start + id + `usermeta{key:"By" value:"c"}` + odd:  func(v *goclient.Value) { v.Meta["by"] = "c" },
		start + by + odd + `usermeta{key:"new" value:"n"}`: func(v *goclient.Value) { v.Meta = map[string]string{"by": "a, b", "New": "n"} },
		start + odd: func(v *goclient.Value) { clear(v.Meta) },
		`value:"v" content_type:"a/b" charset:"c" ` + id + by + odd: func(v *goclient.Value) { v.ContentType = "a/b; charset=c" },
		`value:"v" content_type:"text/html"`:                        func(v *goclient.Value) { v.Meta, v.Exact = nil, nil },
	} {
		s.do(put, k+`content{`+start+id+by+odd+`}`)
		found, err := s.Get(t.Context(), key)
		must(t, err)
		change(&found.Values[0])
		must(t, s.Replace(t.Context(), found, found.Values[0]))
		s.holds(k, want)
	}
}

func TestTheGoClientPutsBackWhatItRead(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), goclient.Bucket{Name: "b"}
	for _, content := range exactContents {
		s.do(put, k+`content{`+content+`}`)
		found, err := s.Get(t.Context(), b.Key("k"))
		must(t, err)
		must(t, s.Add(t.Context(), b.Key("copy"), found.Values[0]))
		s.holds(`bucket:"b" key:"copy"`, content)
	}
}
