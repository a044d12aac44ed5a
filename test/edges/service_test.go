package edges

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/stage"
)

func errorOf[T any](_ T, err error) error { return err }

func ignoreEntries([]service.Entry) error { return nil }

func wantKind(t *testing.T, what string, err error, kind service.Kind) {
	t.Helper()
	if e, ok := errors.AsType[*service.Error](err); !ok || e.Kind != kind || e.MayHaveApplied {
		t.Errorf("%s: got %#v, want an error of kind %d that applied nothing", what, err, kind)
	}
}

// The HTTP API checks rights before it calls the service, so only this shows that no protocol has to.
func TestTheServiceItselfDemandsRights(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		ctx, bucket := t.Context(), ring.Scope{Bucket: "b"}
		with := func(right auth.Right, bucket string) *service.Request {
			return admit(t, s, service.Caller{Token: auth.Token{Grants: []auth.Grant{{Right: right, Type: auth.DefaultType, Bucket: bucket}}}})
		}
		outsider, reader, writer := with(auth.Admin, "other"), with(auth.Read, "b"), with(auth.Write, "b")
		for what, err := range map[string]error{
			"get":         errorOf(outsider.Get(ctx, service.Read{Key: goldenKey})),
			"query":       errorOf(outsider.Query(ctx, service.Query{Bucket: "b"}, ignoreEntries)),
			"buckets":     errorOf(outsider.Buckets(ctx, "t", service.Paging{}, ignoreEntries)),
			"props":       errorOf(outsider.Props(bucket)),
			"put":         errorOf(putThrough(ctx, reader, service.Write{Key: goldenKey, Content: plain("v")})),
			"delete":      errorOf(reader.Delete(ctx, service.Write{Key: goldenKey})),
			"set props":   writer.SetProps(ctx, bucket, service.Props{"r": "1"}, 0),
			"reset props": writer.ResetProps(ctx, bucket, 0),
		} {
			wantKind(t, what, err, service.Denied)
		}
	})
}

func TestTheServiceRefusesWhatHTTPCannotSay(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		ctx, r := t.Context(), admit(t, s, service.Trusted)
		put := func(w service.Write) error {
			w.Key, w.Content = goldenKey, plain("v")
			return errorOf(putThrough(ctx, r, w))
		}
		for what, err := range map[string]error{
			"a put without a name":       errorOf(putThrough(ctx, r, service.Write{Key: object.Key{Bucket: "b"}, Content: plain("v")})),
			"a put without content":      errorOf(putThrough(ctx, r, service.Write{Key: goldenKey})),
			"a delete with content":      errorOf(r.Delete(ctx, service.Write{Key: goldenKey, Content: plain("v")})),
			"a name both given and made": put(service.Write{GenerateKey: true}),
			"a negative ttl":             put(service.Write{TTL: -2}),
			"a ttl that is too long":     put(service.Write{TTL: service.MaxTTL + 1}),
			"a negative timeout":         put(service.Write{Options: service.Options{Timeout: -time.Second}}),
			"a timeout that is too long": put(service.Write{Options: service.Options{Timeout: time.Hour}}),
			"a query without a bucket":   errorOf(r.Query(ctx, service.Query{}, ignoreEntries)),
			"a negative page":            errorOf(r.Query(ctx, service.Query{Bucket: "b", Paging: service.Paging{MaxResults: -1}}, ignoreEntries)),
			"an empty property":          r.SetProps(ctx, ring.Scope{Bucket: "b"}, service.Props{"ttl": ""}, 0),
			"resetting a type":           r.ResetProps(ctx, ring.Scope{Type: "t"}, 0),
		} {
			wantKind(t, what, err, service.BadInput)
		}
		wantKind(t, "too many operations", r.Batch(ctx, make([]service.Op, service.MaxBatchOps+1), service.Options{}, nil), service.TooLarge)
		wantKind(t, "a get after all that", errorOf(r.Get(ctx, service.Read{Key: goldenKey})), service.NotFound)
	})
}

func TestTwoWritesOfOneRequestAreNotTwins(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		caller := service.Trusted
		caller.ID = service.NewID()
		r, w := admit(t, s, caller), service.Write{Key: object.Key{Bucket: "stage", Name: key}}
		for _, value := range []string{"a", "b"} {
			w.Content = plain(value)
			if _, err := putThrough(t.Context(), r, w); err != nil {
				t.Fatal(err)
			}
		}
		s.Expect(s.Get(0, key), "a", "b")
	})
}

// putThrough makes both halves of a put, as a protocol does.
func putThrough(ctx context.Context, r *service.Request, w service.Write) (service.Written, error) {
	pending, err := r.PreparePut(w)
	if err != nil {
		return service.Written{}, err
	}
	return pending.Commit(ctx, w.Content.Value)
}

func TestTheServiceLimitsABatchsItemsAsTheAPIDoes(t *testing.T) {
	stage.Run(t, stage.Config{Nodes: 1}, func(t *testing.T, s *stage.Stage) {
		r := admit(t, s, service.Trusted)
		content := &api.Content{
			Meta: map[string]api.Bytes{"m": "v"}, Links: []api.Link{{Bucket: "b", Key: "k", Tag: "t"}},
			Indexes: map[string][]api.Bytes{"a_bin": {"t"}, "b_bin": slices.Repeat([]api.Bytes{"t"}, api.MaxBatchItems/5-5)},
		}
		ops := slices.Repeat([]service.Op{httpapi.ImportOp(&api.Op{Verb: "put", Bucket: "b", Key: "k", Content: content})}, 5)
		ran := 0
		count := func(int, service.Result) int64 { ran++; return 0 }
		if err := r.Batch(t.Context(), ops, service.Options{}, count); err != nil || 5*content.Items() != api.MaxBatchItems {
			t.Fatalf("a batch of %d items got %v", 5*content.Items(), err)
		}
		ops = append(ops, httpapi.ImportOp(&api.Op{Verb: "put", Bucket: "b", Key: "k", Content: &api.Content{Meta: content.Meta}}))
		wantKind(t, "one item more", r.Batch(t.Context(), ops, service.Options{}, count), service.TooLarge)
		if ran != 5 {
			t.Errorf("%d operations ran, want the 5 of the first batch", ran)
		}
	})
}
