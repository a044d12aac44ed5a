package backup

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// A mockPB is a Riak whose every type has the one bucket "b".
type mockPB struct {
	props *riakpb.Props
	keys  map[string][]*riakpb.Content
	// fetched is the value of every data type and old counter.
	fetched *riakpb.Value
	// stalls leaves a listing of keys unfinished.
	stalls bool

	mu sync.Mutex
	// errors has the texts with which the next gets of a key fail. An empty one hangs up.
	errors map[string][]string
}

type frame struct {
	code    riakpb.Code
	message proto.Message
}

func errorFrame(text string) []frame {
	return []frame{{riakpb.CodeError, &riakpb.ErrorResponse{Message: []byte(text), Code: new(uint32(0))}}}
}

func (m *mockPB) start(t *testing.T) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		must(t, listener.Close())
		serving.Wait()
	})
	serving.Go(func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			serving.Go(func() { m.serve(c) })
		}
	})
	return "pb://" + listener.Addr().String()
}

func (m *mockPB) serve(c net.Conn) {
	defer func() { _ = c.Close() }()
	for r := bufio.NewReader(c); ; {
		code, request, err := riakpb.ReadFrame(r, 1<<20)
		if err != nil {
			return
		}
		frames := m.answer(code, request)
		if frames == nil {
			return
		}
		for _, f := range frames {
			b, _ := riakpb.AppendFrame(nil, f.code, f.message)
			_, _ = c.Write(b)
		}
	}
}

func (m *mockPB) answer(code riakpb.Code, request []byte) (frames []frame) {
	done := &riakpb.ListResponse{Done: new(true)}
	switch code {
	case riakpb.CodeSetClientIDRequest:
		return []frame{{riakpb.CodeSetClientIDResponse, nil}}
	case riakpb.CodeGetBucketRequest, riakpb.CodeGetTypeRequest:
		return []frame{{riakpb.CodePropsResponse, &riakpb.PropsResponse{Props: m.props}}}
	case riakpb.CodeListBucketsRequest:
		return []frame{{riakpb.CodeListBucketsResponse, &riakpb.ListResponse{Names: [][]byte{[]byte("b"), []byte("b")}}}, {riakpb.CodeListBucketsResponse, done}}
	case riakpb.CodeListKeysRequest:
		frames = []frame{{riakpb.CodeListKeysResponse, &riakpb.ListResponse{Names: [][]byte{[]byte("reaped")}}}}
		for name := range m.keys {
			frames = append(frames, frame{riakpb.CodeListKeysResponse, &riakpb.ListResponse{Names: [][]byte{[]byte(name)}}})
		}
		if m.stalls {
			return frames
		}
		return append(frames, frame{riakpb.CodeListKeysResponse, done})
	case riakpb.CodeGetRequest:
		return m.get(request)
	case riakpb.CodeFetchRequest:
		kind := riakpb.FetchResponse_Type(riakpb.FetchResponse_Type_value[strings.ToUpper(string(m.props.Datatype))])
		return []frame{{riakpb.CodeFetchResponse, &riakpb.FetchResponse{Type: &kind, Value: m.fetched}}}
	case riakpb.CodeGetCounterRequest:
		return []frame{{riakpb.CodeGetCounterResponse, &riakpb.CounterResponse{Value: m.fetched.Counter}}}
	case riakpb.CodeStartTLS:
		return errorFrame("Security not enabled; STARTTLS not allowed.")
	}
	return errorFrame(fmt.Sprint("Unknown message code: ", code))
}

func (m *mockPB) get(request []byte) []frame {
	var get riakpb.GetRequest
	if proto.Unmarshal(request, &get) != nil || get.NotfoundOk == nil || get.GetNotfoundOk() { // two fallbacks were the quickest
		return []frame{{riakpb.CodeGetResponse, nil}}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	key := string(get.Key)
	if texts := m.errors[key]; len(texts) > 0 {
		if m.errors[key] = texts[1:]; texts[0] == "" {
			return nil
		}
		return errorFrame(texts[0])
	}
	return []frame{{riakpb.CodeGetResponse, &riakpb.GetResponse{Content: m.keys[key]}}}
}

func pairs(texts ...string) (all []*riakpb.Pair) {
	for i := 0; i < len(texts); i += 2 {
		all = append(all, &riakpb.Pair{Key: []byte(texts[i]), Value: []byte(texts[i+1])})
	}
	return all
}

func TestCopyOverProtocolBuffers(t *testing.T) {
	s, b := newSite(t, 1, 3), client.Bucket{Type: "t", Name: "b"}
	plain, dead := &riakpb.Content{Value: []byte("v"), ContentType: []byte("text/plain")}, &riakpb.Content{Value: []byte{}, Deleted: new(true)}
	mock := &mockPB{
		props: &riakpb.Props{AllowMult: new(true), NVal: new(uint32(5)), W: new(riakpb.QuorumAll), Pr: new(uint32(1)), Precommit: []*riakpb.Hook{{Name: []byte("f")}}},
		keys: map[string][]*riakpb.Content{
			"\x00\xff": {{
				Value: []byte("\x1f\x8b"), ContentType: []byte("text/html"), Charset: []byte("utf-8"), ContentEncoding: []byte("gzip"),
				Usermeta: pairs("userId", " a\r\nb ", "X-Riak-Meta-By", "ada", "x-riak-meta-to", "bob", "two words", "x"),
				Indexes:  pairs("name_bin", "Smith, John", "name_bin", "\x00\n\xff", "id_int", "-30000000000000000000"),
				Links:    []*riakpb.Link{{Bucket: []byte("x y"), Key: []byte("k/1"), Tag: []byte("up")}},
			}},
			"siblings": {plain, dead, {Value: []byte{}}},
			"dead":     {dead, dead},
			"flaky":    {plain},
			"denied":   {plain},
			"twice":    {{Value: []byte{}, Usermeta: pairs("by", "ada", "By", "bob")}},
			"odd":      {{Value: []byte{}, Indexes: pairs("two words_bin", "x")}},
		},
		errors: map[string][]string{"flaky": {"timeout", "", "{r_val_unsatisfied,2,1}"}, "denied": {"Permission denied"}},
	}
	url := mock.start(t)

	counts, notes, err := s.copyFrom(url, time.Minute, "t")
	wantError(t, err, "2 of 6 keys could not be loaded")
	wantEqual(t, counts, Counts{Keys: 6, Written: 4, Failed: 2})
	for _, phrase := range []string{`"denied": `, `"odd": `, "precommit, which kvd cannot honour"} {
		wantError(t, errors.New(notes), phrase)
	}
	wantEqual(t, s.holds(b), map[client.Key][]client.Value{
		b.Key("\x00\xff"): {{
			Data: []byte("\x1f\x8b"), ContentType: "text/html; charset=utf-8", Encoding: "gzip", Meta: map[string]string{"userid": " a\r\nb ", "by": "ada", "to": "bob"},
			Exact: &client.Exact{ContentType: "text/html", Charset: "utf-8", Meta: []client.Pair{
				{Name: "userId", Value: " a\r\nb "}, {Name: "X-Riak-Meta-By", Value: "ada"}, {Name: "X-Riak-Meta-to", Value: "bob"}, {Name: "two words", Value: "x"},
			}},
			Indexes: map[string][]string{"name_bin": {"\x00\n\xff", "Smith, John"}, "id_int": {"-30000000000000000000"}},
			Links:   []client.Link{{Bucket: "x y", Key: "k/1", Tag: "up"}},
		}},
		b.Key("siblings"): {text("v"), {Data: []byte{}, ContentType: "application/octet-stream", Exact: &client.Exact{}}},
		b.Key("twice"): {{
			Data: []byte{}, ContentType: "application/octet-stream", Meta: map[string]string{"by": "ada, bob"},
			Exact: &client.Exact{Meta: []client.Pair{{Name: "by", Value: "ada"}, {Name: "By", Value: "bob"}}},
		}},
		b.Key("flaky"): {text("v")},
	})
	s.wantProps(b, client.Props{"allow_mult": true, "n_val": 3, "w": "all", "pr": 1})

	counts, _, _ = s.copyFrom(url, time.Minute, "t")
	wantEqual(t, counts, Counts{Keys: 6, Written: 1, Unchanged: 4, Failed: 1})

	_, _, err = s.copyFrom(strings.Replace(url, "//", "//ada:secret@", 1), time.Minute, "t")
	wantError(t, err, "STARTTLS not allowed")
}

func TestTheHTTPPortIsNotTakenForProtocolBuffers(t *testing.T) {
	web := httptest.NewServer(nil)
	defer web.Close()
	// A type's name of ten bytes puts a line's end in the request, so the server answers at once.
	_, _, err := newSite(t, 1, 3).copyFrom(strings.Replace(web.URL, "http", "pb", 1), time.Minute, "ten bytes!")
	wantError(t, err, "speaks HTTP on this port")
}

func TestTheProtocolBuffersPortIsNotTakenForHTTP(t *testing.T) {
	s := newSite(t, 1, 3)
	_, _, err := s.copyFrom(strings.TrimPrefix(s.pbURL, "pb://"), time.Second, "")
	wantError(t, err, "start the URL with pb://")
}
