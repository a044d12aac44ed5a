package queries

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

func TestAKeyedRetryIsNotJudgedAgain(t *testing.T) {
	inBothModes(t, stage.Config{Nodes: 4}, func(t *testing.T, s site, bucket string) {
		path := keyPath(bucket, "k")
		var retries []func(via int)
		write := func(method, value string, headers ...string) {
			t.Helper()
			headers = append(headers, "Idempotency-Key: i")
			retries = append(retries, func(via int) { s.do(via, 204, method+" "+path, value, headers...) })
			retries[len(retries)-1](0)
			for _, via := range s.Running() {
				for _, retry := range retries {
					retry(via)
				}
			}
		}
		write("PUT", "first", "If-None-Match: *")
		s.do(1, 412, "PUT "+path, "first", "If-None-Match: *", "Idempotency-Key: another")

		first := s.do(2, 200, "GET "+path, "")
		write("PUT", "second", "X-Riak-If-Not-Modified: "+first.Context, "X-Riak-Vclock: "+first.Context)
		s.do(1, 409, "PUT "+path, "late", "X-Riak-If-Not-Modified: "+first.Context)
		s.do(1, 412, "DELETE "+path, "", "If-Match: "+first.Header.Get("Etag"))

		write("DELETE", "", "If-Match: "+s.do(3, 200, "GET "+path, "").Header.Get("Etag"))
		s.do(2, 404, "GET "+path, "")
		write("PUT", "third", "If-None-Match: *")
		if r := s.do(1, 200, "GET "+path, ""); r.Body != "third" {
			t.Errorf("the key ends as %q", r.Body)
		}
	})
}

func TestAConditionSeesWhatItsNodeMissed(t *testing.T) {
	inBothModes(t, stage.Config{Nodes: 3}, func(t *testing.T, s site, bucket string) {
		line := "PUT " + keyPath(bucket, "k")
		s.Hold(stage.Exchanges())
		missed := s.Hold(stage.Any[*wire.Store]().To(2))
		s.do(0, 204, line, "v")
		missed.Lift()
		s.Crash(0)
		s.do(2, 412, line, "v", "If-None-Match: *")
		s.Crash(1)
		if r := s.do(2, 503, line, "v", "If-Match: *"); r.Outcome != string(api.NotApplied) {
			t.Errorf("a condition that could not be judged gave %v", r)
		}
	})
}

func TestABatchReturnsEveryByteOfEverySibling(t *testing.T) {
	run(t, stage.Config{Nodes: 4, Partitions: 4}, func(t *testing.T, s site) {
		var raw api.Bytes
		for b := range 255 {
			raw += api.Bytes([]byte{byte(b + 1)})
		}
		s.do(0, 204, "PUT /types/%FF/props", `{"props":{"ttl":5}}`, "Content-Type: application/json")
		contents := []api.Content{{MediaType: "application/octet-stream"}, {
			Value: "\x00" + raw, MediaType: "text/plain", Charset: "latin1", Encoding: "gzip",
			Meta: map[string]api.Bytes{"a": raw, "b": ""}, Indexes: map[string][]api.Bytes{"n_int": {"-1", "2"}, "t_bin": {raw, "a, b"}},
			Links: []api.Link{{Bucket: raw, Key: raw, Tag: raw}}, Expires: time.Now().Add(time.Hour + 1).UTC(),
		}}
		read := api.Op{Verb: api.Get, Type: "\xff", Bucket: raw, Key: raw}
		lasting, dated := read, read
		lasting.Verb, lasting.Content, lasting.TTL = api.Put, &contents[0], api.Never
		dated.Verb, dated.Content = api.Put, &contents[1]
		s.batch(1, lasting, dated)
		s.Pass(6 * time.Second) // past the type's ttl, which neither takes

		found := s.batch(2, read)[0]
		if found.Status != 300 || !slices.EqualFunc(found.Siblings, contents, func(s api.Sibling, c api.Content) bool { return reflect.DeepEqual(s.Content, c) }) {
			t.Fatalf("read %+v\nwant %+v", found, contents)
		}
		s.expect("/types/%FF/buckets?buckets=true", raw)
		s.expect(allBuckets)

		lasting.Context = found.Context
		if after := s.batch(3, lasting, read)[1]; after.Status != 200 {
			t.Errorf("the context did not resolve the siblings: %+v", after)
		}
	})
}

func TestABatchKeepsEachKeysOrderAndCanBeSentAgain(t *testing.T) {
	inBothModes(t, stage.Config{Nodes: 4, Partitions: 8}, func(t *testing.T, s site, bucket string) {
		const keys = 20
		var ops []api.Op
		for step, verb := range []api.Verb{api.Put, api.Get, api.Delete, api.Get, api.Put, api.Get} {
			for key := range keys {
				op := get(bucket, fmt.Sprint(key))
				if op.Verb = verb; verb != api.Get {
					op.IdempotencyKey = api.Bytes(fmt.Sprint(step))
				}
				if verb == api.Put {
					op.Content = &api.Content{Value: op.IdempotencyKey}
				}
				ops = append(ops, op)
			}
		}
		for via, want := range [][]string{{"204", "200 0", "204", "404", "204", "200 4"}, {"204", "200 4", "204", "200 4", "204", "200 4"}} {
			for i, r := range s.batch(via, ops...) {
				got := fmt.Sprint(r.Status)
				for _, sibling := range r.Siblings {
					got += " " + string(sibling.Content.Value)
				}
				if got != want[i/keys] {
					t.Fatalf("try %d, step %d of key %s gave %s, want %s", via+1, i/keys, ops[i].Key, got, want[i/keys])
				}
			}
		}
	})
}

func TestABatchSucceedsWhereItsOwnersAre(t *testing.T) {
	run(t, stage.Config{Nodes: 5, Partitions: 8}, func(t *testing.T, s site) {
		down := s.Owners("0")[:2]
		s.Crash(down[0])
		s.Crash(down[1])
		var ops []api.Op
		for key := range 30 {
			ops = append(ops, put(siblings, fmt.Sprint(key)))
		}
		stored := 0
		for i, r := range s.tryBatch(s.Running()[0], ops...) {
			owners := s.Owners(string(ops[i].Key))
			if stranded := slices.Contains(owners, down[0]) && slices.Contains(owners, down[1]); stranded && (r.Status != 503 || r.Outcome != api.Unknown) || !stranded && r.Status != 204 {
				t.Errorf("with %v down, a key of %v gave %+v", down, owners, r)
			}
			if r.Status == 204 {
				stored++
			}
		}
		if stored == 0 {
			t.Error("no key had a majority of its owners")
		}
	})
}
