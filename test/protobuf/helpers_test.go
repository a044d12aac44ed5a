package protobuf

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/pbclient"
	"github.com/kvd/kvd/test/internal/rig"
)

const maxValueBytes = 1 << 20

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newCluster has the bucket type "multi", and one named after each datatype.
func newCluster(t testing.TB, cfg rig.Config) *rig.Cluster {
	edit := cfg.Settings
	cfg.Settings = func(i int, s *node.Settings) {
		s.Partitions, s.MaxValueBytes, s.PBAddr = 8, maxValueBytes, rig.AnyPort
		if cfg.Simulated {
			s.PBAddr = strings.Replace(s.HTTPAddr, ":8098", ":8087", 1)
		}
		if edit != nil {
			edit(i, s)
		}
	}
	c := rig.New(t, cfg)
	r, err := c.Machine(0).Node().Service().Admit(t.Context(), service.Trusted, service.Data)
	must(t, err)
	defer r.Release()
	must(t, r.SetProps(t.Context(), ring.Scope{Type: "multi"}, nil, 0))
	for _, kind := range []string{"counter", "set", "gset", "map", "hll"} {
		must(t, r.SetProps(t.Context(), ring.Scope{Type: kind}, service.Props{"datatype": `"` + kind + `"`}, 0))
	}
	return c
}

// A client writes its requests, and what it expects, in the text format.
type client struct {
	*pbclient.Conn
	t testing.TB
}

// connect reaches the first node.
func connect(t testing.TB, c *rig.Cluster) client {
	socket, err := c.HTTP.Transport.(*http.Transport).DialContext(t.Context(), "tcp", c.Machine(0).PBAddr)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return client{pbclient.Over(socket), t}
}

func oneNode(t *testing.T) client {
	t.Parallel()
	return connect(t, newCluster(t, rig.Config{Nodes: 1}))
}

// An exchange is a request's code, and its two messages. Either is nil if there is none.
type exchange struct {
	code              riakpb.Code
	request, response proto.Message
}

var (
	ping          = exchange{code: riakpb.CodePingRequest}
	get           = exchange{riakpb.CodeGetRequest, &riakpb.GetRequest{}, &riakpb.GetResponse{}}
	put           = exchange{riakpb.CodePutRequest, &riakpb.PutRequest{}, &riakpb.PutResponse{}}
	remove        = exchange{riakpb.CodeDeleteRequest, &riakpb.DeleteRequest{}, nil}
	preflist      = exchange{riakpb.CodePreflistRequest, &riakpb.PreflistRequest{}, &riakpb.PreflistResponse{}}
	listBuckets   = exchange{riakpb.CodeListBucketsRequest, &riakpb.ListBucketsRequest{}, &riakpb.ListResponse{}}
	listKeys      = exchange{riakpb.CodeListKeysRequest, &riakpb.ListKeysRequest{}, &riakpb.ListResponse{}}
	index         = exchange{riakpb.CodeIndexRequest, &riakpb.IndexRequest{}, &riakpb.IndexResponse{}}
	getBucket     = exchange{riakpb.CodeGetBucketRequest, &riakpb.BucketRequest{}, &riakpb.PropsResponse{}}
	setBucket     = exchange{riakpb.CodeSetBucketRequest, &riakpb.SetBucketRequest{}, nil}
	resetBucket   = exchange{riakpb.CodeResetBucketRequest, &riakpb.BucketRequest{}, nil}
	getType       = exchange{riakpb.CodeGetTypeRequest, &riakpb.GetTypeRequest{}, &riakpb.PropsResponse{}}
	setType       = exchange{riakpb.CodeSetTypeRequest, &riakpb.SetTypeRequest{}, nil}
	fetch         = exchange{riakpb.CodeFetchRequest, &riakpb.FetchRequest{}, &riakpb.FetchResponse{}}
	update        = exchange{riakpb.CodeUpdateRequest, &riakpb.UpdateRequest{}, &riakpb.UpdateResponse{}}
	getCounter    = exchange{riakpb.CodeGetCounterRequest, &riakpb.GetCounterRequest{}, &riakpb.CounterResponse{}}
	updateCounter = exchange{riakpb.CodeUpdateCounterRequest, &riakpb.UpdateCounterRequest{}, &riakpb.CounterResponse{}}
)

// k names the key that most tests use.
const k = `bucket:"b" key:"k" `

// parse returns a new message of the same type as another.
func parse(t testing.TB, like proto.Message, text string) proto.Message {
	t.Helper()
	if like == nil {
		return nil
	}
	message := proto.Clone(like)
	must(t, prototext.UnmarshalOptions{AllowPartial: true}.Unmarshal([]byte(text), message))
	return message
}

func (c client) try(e exchange, request string) (proto.Message, error) {
	c.t.Helper()
	response := parse(c.t, e.response, "")
	return response, c.Call(e.code, parse(c.t, e.request, request), response)
}

func (c client) do(e exchange, request string) proto.Message {
	c.t.Helper()
	response, err := c.try(e, request)
	must(c.t, err)
	return response
}

// gets checks each frame of an answer.
func (c client) gets(e exchange, request string, frames ...string) {
	c.t.Helper()
	got := c.do(e, request)
	for i, want := range frames {
		if i > 0 {
			must(c.t, c.Receive(e.code+1, got))
		}
		if !proto.Equal(got, parse(c.t, e.response, want)) {
			c.t.Errorf("%s: frame %d is {%v}, want {%s}", request, i, got, want)
		}
	}
}

func (c client) isRefused(e exchange, request, start string) *riakpb.ErrorResponse {
	c.t.Helper()
	_, err := c.try(e, request)
	return wantError(c.t, err, start)
}

func wantError(t testing.TB, err error, start string) *riakpb.ErrorResponse {
	t.Helper()
	failure, ok := errors.AsType[pbclient.Error](err)
	if !ok || !strings.HasPrefix(failure.Error(), start) || failure.GetCode() != 0 {
		t.Fatalf("got %v, want an error frame that starts with %q", err, start)
	}
	return failure.ErrorResponse
}

func (c client) read(request string) *riakpb.GetResponse {
	c.t.Helper()
	return c.do(get, request).(*riakpb.GetResponse)
}

// quote returns bytes in the text format.
func quote(b []byte) string {
	_, text, _ := strings.Cut(prototext.MarshalOptions{}.Format(&riakpb.ClientID{Id: b}), ":")
	return text + " "
}
