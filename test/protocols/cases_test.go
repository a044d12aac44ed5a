package protocols

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

// described has some of everything that is stored with a value, none of it in normal form.
var described = client.Value{
	Data: []byte("\x00\xff\r\n"), ContentType: "Text/Plain;charset=utf-8", Encoding: "gzip",
	Meta:    map[string]string{"Colour": "red", "note": " two\nlines \xff"},
	Indexes: map[string][]string{"Age_int": {"10", "02", "2"}, "tag_bin": {"b", "a", "b"}},
	Links:   []client.Link{{Bucket: "people", Key: "ada", Tag: "owner"}, {Bucket: "people", Key: "untagged"}},
}

func createSwapAndDelete(s session) {
	s.conflicts(ifMatch("*", put(text("a"), "")))
	created := s.succeeds(ifAbsent(put(text("a"), ""))).written
	s.conflicts(ifAbsent(put(text("b"), "")))
	s.conflicts(ifMatch("", put(text("b"), "")))
	if read := s.holds("a").ETag; read == "" || read != created.ETag {
		s.Errorf("the put gave the ETag %q, and the get %q", created.ETag, read)
	}
	swapped := s.succeeds(ifMatch(created.ETag, put(text("b"), ""))).written
	s.conflicts(ifMatch(created.ETag, put(text("c"), "")))
	s.conflicts(ifMatch(created.ETag, remove("")))
	s.holds("b")
	deleted := s.succeeds(ifMatch(swapped.ETag, remove(""))).written
	s.holds()
	s.conflicts(ifMatch(swapped.ETag, remove("")))
	again := s.succeeds(ifAbsent(put(text("d"), ""))).written
	s.holds("d")
	if created.Fence <= 0 || swapped.Fence <= created.Fence || deleted.Fence <= swapped.Fence || again.Fence <= deleted.Fence || deleted.ETag != "" {
		s.Errorf("the writes gave %+v, %+v, %+v and %+v", created, swapped, deleted, again)
	}
}

var cases = []struct {
	name, bucketType string
	run              func(session)
}{
	{"a key that was never written", plain, func(s session) {
		if s.holds().Context != "" {
			s.Error("it has a context")
		}
		if s.protocol.name == overPB {
			s.succeeds(remove(""))
		} else {
			s.fails(remove(""), 404, client.ErrNotFound, "not found")
		}
	}},
	{"the last write wins", plain, func(s session) {
		s.succeeds(put(text("one"), ""))
		s.succeeds(put(text(""), ""))
		s.holds("")
	}},
	{"a deleted key keeps a context", plain, func(s session) {
		s.succeeds(put(text("one"), ""))
		s.succeeds(remove(""))
		gone := s.holds()
		if gone.Context == "" {
			s.Error("it has none")
		}
		s.succeeds(put(text("two"), gone.Context))
		s.holds("two")
	}},
	{"names are bytes", plain, func(s session) {
		s.key = client.Bucket{Name: "a/b +%\xff"}.Key("../\x00 +?" + s.key.Name)
		s.succeeds(put(text("one"), ""))
		s.key.Bucket.Type = "default"
		s.holds("one")
	}},
	{"conditions where the last write wins", plain, createSwapAndDelete},
	{"conditions where siblings are kept", multi, createSwapAndDelete},
	{"a swap is for all siblings", multi, func(s session) {
		s.succeeds(put(text("a"), ""))
		sawA := s.holds("a").ETag
		s.succeeds(put(text("b"), ""))
		s.conflicts(ifMatch(sawA, put(text("c"), "")))
		s.succeeds(ifMatch(s.holds("a", "b").ETag, put(text("c"), "")))
		s.holds("c")
	}},
	{"a plain write fails a swap", plain, func(s session) {
		created := s.succeeds(ifAbsent(put(text("a"), ""))).written
		s.succeeds(put(text("a"), ""))
		s.conflicts(ifMatch(created.ETag, put(text("b"), "")))
		s.succeeds(ifMatch("*", put(text("c"), "")))
		s.holds("c")
	}},
	{"a repeat gets the first verdict", plain, func(s session) {
		winner, loser := keyed(ifAbsent(put(text("a"), ""))), keyed(ifAbsent(put(text("b"), "")))
		first := s.succeeds(winner).written
		s.conflicts(loser)
		s.succeeds(remove(""))
		s.conflicts(loser)
		if again := s.succeeds(winner).written; again != first {
			s.Errorf("the first try got %+v, and the second %+v", first, again)
		}
		s.holds()
	}},
	{"a context replaces what it covers", multi, func(s session) {
		s.succeeds(put(text("a"), ""))
		sawA := s.holds("a").Context
		s.succeeds(put(text("b"), ""))
		s.succeeds(put(text("c"), sawA))
		s.succeeds(put(text("d"), s.holds("b", "c").Context))
		s.holds("d")
	}},
	{"a delete spares what it has not seen", multi, func(s session) {
		s.succeeds(put(text("a"), ""))
		sawA := s.holds("a").Context
		s.succeeds(put(text("b"), ""))
		s.succeeds(remove(sawA))
		s.holds("b")
	}},
	{"bad contexts", plain, func(s session) {
		other := s.at(s.key.Bucket.Key(s.key.Name + "2"))
		other.succeeds(put(text("a"), ""))
		for _, context := range []string{"nonsense", other.holds("a").Context} {
			s.fails(put(text("b"), context), 400, client.ErrNotApplied, "exactly as a read")
			s.fails(remove(context), 400, client.ErrNotApplied, "exactly as a read")
		}
		s.holds()
	}},
	{"quorums", plain, func(s session) {
		for _, q := range []client.Quorum{client.Majority, client.All, "3", "default"} {
			s = s.with(client.Options{R: q, W: q, PR: q, PW: q})
			s.succeeds(put(text(string(q)), ""))
			s.holds(string(q))
		}
	}},
	{"bad quorums", plain, func(s session) {
		if s.protocol.name == overPB { // each request has only its own quorums, and those are numbers
			s.with(client.Options{W: "4"}).fails(put(text("a"), ""), 400, client.ErrNotApplied, "parameter w ")
			s.with(client.Options{R: "0"}).fails(get, 400, nil, "parameter r ")
			return
		}
		for name, options := range map[string]client.Options{"r": {R: "0"}, "w": {W: "4"}, "pr": {PR: "-1"}, "pw": {PW: "most"}} {
			s.with(options).fails(put(text("a"), ""), 400, client.ErrNotApplied, "parameter "+name+" ")
			s.with(options).fails(get, 400, nil, "parameter "+name+" ")
		}
		s.holds()
	}},
	{"a missing type is not a missing key", "missing", func(s session) {
		s.fails(get, 404, nil, "no bucket type")
		s.fails(put(text("a"), ""), 404, client.ErrNotApplied, "no bucket type")
	}},
	{"a TTL", plain, func(s session) {
		earliest := s.cluster.Now().Add(time.Hour)
		s.succeeds(put(client.Value{Data: []byte("a"), TTL: time.Hour}, ""))
		latest := s.cluster.Now().Add(time.Hour + time.Second)
		s.cluster.Advance(30 * time.Minute)
		if at := s.holds("a").Values[0].Expires; at.Before(earliest) || at.After(latest) {
			s.Errorf("it expires at %v, want from %v to %v", at, earliest, latest)
		}
		s.cluster.Advance(31 * time.Minute)
		s.holds()
	}},
	{"the bucket's TTL, and Forever", brief, func(s session) {
		s.succeeds(put(text("a"), ""))
		s.succeeds(put(client.Value{Data: []byte("b"), TTL: client.Forever}, ""))
		s.holds("a", "b")
		s.cluster.Advance(61 * time.Second)
		s.holds("b")
	}},
	{"metadata comes back in normal form", plain, func(s session) {
		s.succeeds(put(described, ""))
		got, want := s.holds(string(described.Data)).Values[0], described
		want.ContentType, want.Modified = "text/plain; charset=utf-8", got.Modified
		want.Meta = map[string]string{"colour": "red", "note": described.Meta["note"]}
		if s.protocol.name == overPB { // which keeps these two as they were written
			want.ContentType, want.Meta = described.ContentType, described.Meta
		}
		want.Indexes = map[string][]string{"age_int": {"2", "10"}, "tag_bin": {"a", "b"}}
		if !reflect.DeepEqual(got, want) {
			s.Errorf("got %+v, want %+v", got, want)
		}
	}},
	{"an index follows its key", plain, func(s session) {
		s.key.Bucket.Name = s.key.Name
		for _, term := range []string{"1", "2"} {
			s.succeeds(put(client.Value{Indexes: map[string][]string{"n_int": {term}}}, ""))
			got, err := collect(s.cluster.Client(1).Query(s.ctx, client.IndexQuery{Bucket: s.key.Bucket, Index: "n_int", Low: "0", High: "9"}))
			if want := []client.Match{{Key: s.key, Term: term}}; err != nil || !reflect.DeepEqual(got, want) {
				s.Fatalf("found %v, %v; want %v", got, err, want)
			}
		}
	}},
	{"bad indexes", plain, func(s session) {
		indexed := func(name, term string) client.Value { return client.Value{Indexes: map[string][]string{name: {term}}} }
		s.refuses(indexed("age", "1"), 400, "_bin or _int")
		s.refuses(indexed("age_int", "old"), 400, "decimal integers")
		s.refuses(indexed("tag_bin", ""), 400, "0 bytes")
		s.refuses(indexed("tag_bin", strings.Repeat("x", 1025)), 400, "1025 bytes")
	}},
	{"the limit on a value", plain, func(s session) {
		largest := strings.Repeat("x", maxValueBytes)
		s.refuses(text(largest+"x"), 413, fmt.Sprint(maxValueBytes))
		s.succeeds(put(text(largest), ""))
		s.holds(largest)
	}},
	{"the limit on metadata", plain, func(s session) {
		s.refuses(client.Value{Meta: map[string]string{"a": strings.Repeat("x", 13<<10)}}, 400, "headers")
	}},
	{"the limit on a name", plain, func(s session) {
		s.key.Name = strings.Repeat("k", 5000)
		s.fails(put(text("a"), ""), 400, client.ErrNotApplied, "5000 bytes")
		s.fails(get, 400, nil, "5000 bytes")
	}},
	{"the limit on siblings", multi, func(s session) {
		s = s.with(client.Options{W: client.All})
		for _, value := range []string{"a", "b", "c"} {
			s.succeeds(put(text(value), ""))
		}
		s.fails(put(text("d"), ""), 409, client.ErrNotApplied, "siblings")
		s.succeeds(put(text("d"), s.holds("a", "b", "c").Context))
		s.holds("d")
	}},
	{"one idempotency key with two values is two writes", multi, func(s session) {
		s.succeeds(keyed(put(text("a"), "")))
		s.succeeds(keyed(put(text("b"), "")))
		s.holds("a", "b")
	}},
}

func TestEveryProtocolFollowsTheSameRules(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, 3)
	for _, p := range newProtocols(t, cluster, 0) {
		for _, c := range cases {
			t.Run(p.name+"/"+c.name, func(t *testing.T) { c.run(newSession(t, cluster, p, c.bucketType)) })
		}
	}
}

func TestARetryIsTheSameRequestThroughAnyProtocol(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, 3)
	expiring, respelled := described, described
	expiring.TTL = time.Hour
	respelled.ContentType, respelled.Indexes = "text/plain; charset=utf-8", maps.Clone(described.Indexes)
	respelled.Indexes["tag_bin"] = []string{"a", "b"}
	for _, first := range newProtocols(t, cluster, 0) {
		for _, second := range newProtocols(t, cluster, 1) {
			t.Run(first.name+" then "+second.name, func(t *testing.T) {
				s := newSession(t, cluster, first, multi)
				retry := s.via(second).with(client.Options{W: client.All})
				for _, tries := range [][2]client.Value{{text("a"), text("a")}, {expiring, expiring}, {described, respelled}} {
					s.succeeds(put(text("old"), ""))
					write := keyed(put(tries[0], s.succeeds(get).Context))
					s.succeeds(write)
					write.Value = tries[1]
					retry.succeeds(write)
					s.succeeds(put(text("new"), s.holds(string(tries[0].Data)).Context))
					retry.succeeds(write) // it must not come back after it has been replaced
					s.holds("new")
				}
				s.succeeds(keyed(remove("")))
				s.succeeds(put(text("later"), ""))
				retry.succeeds(keyed(remove("")))
				if (first.name == overPB) != (second.name == overPB) {
					return // a swap by vclock and one by ETag are two requests
				}
				swap := keyed(ifMatch(s.holds("later").ETag, put(text("swapped"), "")))
				if one, two := s.succeeds(swap).written, retry.succeeds(swap).written; one != two {
					t.Errorf("a swap got %+v, and its retry %+v", one, two)
				}
			})
		}
	}
}

// With two of three nodes gone, node 0 is the only owner left of every key.
func TestEveryProtocolReportsAMissingQuorumAlike(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, 3)
	cluster.Crash(1)
	cluster.Crash(2)
	for _, p := range newProtocols(t, cluster, 0) {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			s := newSession(t, cluster, p, plain)
			// The embedded client would go on retrying for half a minute. One try must fit, even on a busy machine.
			briefly := func() session {
				ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
				t.Cleanup(cancel)
				hurried := s
				hurried.ctx = ctx
				return hurried
			}
			briefly().fails(get, 503, nil, "")
			briefly().fails(keyed(put(text("a"), "")), 503, client.ErrNotApplied, "")

			s = s.with(client.Options{R: client.One, W: client.One, SloppyQuorum: new(true)})
			if !s.succeeds(keyed(put(text("b"), ""))).Sloppy && p.name != overPB {
				t.Error("a keyed write without a majority is not marked as sloppy")
			}
			s.holds("b")

			// Now the write reaches the one owner, and fails to reach the others.
			s.options.W = client.All
			briefly().fails(keyed(put(text("c"), "")), 503, client.ErrUnknown, "")
		})
	}
}
