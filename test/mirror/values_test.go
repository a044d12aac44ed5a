package mirror

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

// rich has everything that a value can have, in forms that are easy to lose.
func rich() client.Value {
	return client.Value{
		Data: []byte("\x1f\x8b\x00\xff"), ContentType: `text/html; charset="utf-8"`, Encoding: "gzip",
		Meta:    map[string]string{"by": "é, \xff"},
		Indexes: map[string][]string{"n_int": {"-5", "10"}, "tag_bin": {"a, b", "\xfe"}},
		Links:   []client.Link{{Bucket: "b +", Key: "k/\xff", Tag: "next"}},
		Expires: time.Date(2200, 1, 2, 3, 4, 5, 6, time.UTC),
	}
}

func TestAllOfAKeyIsMirroredWhateverTheTargetsProperties(t *testing.T) {
	play(t, func(s *script) {
		ctx := s.t.Context()
		s.source.set(client.Props{"allow_mult": true})
		s.target.set(client.Props{"last_write_wins": true, "ttl": 1, "w": 1, "sloppy_quorum": true})
		s.source.put("before", "same", "same", "other")
		s.source.put("doomed", "x")
		r := s.start()
		s.converges(r)
		s.target.shows("before=other,same,same", "doomed=x")

		exact := client.Value{Exact: &client.Exact{ContentType: "TEXT/x", Meta: []client.Pair{{Name: "UserId", Value: "1"}, {Name: "UserId", Value: "2"}}}}
		large := client.Value{Meta: map[string]string{"long": strings.Repeat("m", 20<<10)}}
		odd := plain.Key("../a b+%2F\xff")
		must(s.t, s.source.Add(ctx, odd, rich()), s.source.Add(ctx, odd, exact),
			s.source.Batch(ctx, []client.Op{{Verb: client.OpPut, Key: odd, Value: large, LargeMetadata: true}})[0].Err)
		s.source.put("before", "resolved")
		s.source.remove("doomed")
		s.converges(r)
		s.rests()

		var matches []client.Key
		for m, err := range s.target.Query(ctx, client.IndexQuery{Bucket: plain, Index: "n_int", Term: "-5"}) {
			must(s.t, err)
			matches = append(matches, m.Key)
		}
		if siblings := len(s.target.holds()[odd.Name]); siblings != 3 || !reflect.DeepEqual(matches, []client.Key{odd}) {
			s.t.Errorf("the key has %d siblings, and the index has %v", siblings, matches)
		}
		if status := r.latest(); status.Deleted != 1 || status.Written < 4 || status.Repaired != 0 {
			s.t.Errorf("the counts are %+v", status)
		}
	})
}

func TestATargetThatKeepsSiblingsGetsOnlyWhatTheSourceShows(t *testing.T) {
	play(t, func(s *script) {
		s.target.set(client.Props{"allow_mult": true})
		r := s.start()
		for _, v := range []string{"1", "2"} {
			s.source.put("k", v)
			s.converges(r)
		}
		s.target.shows("k=2")
	})
}

func TestAValueExpiresOnTheTargetWithNoMirrorRunning(t *testing.T) {
	play(t, func(s *script) {
		must(s.t, s.source.Put(s.t.Context(), plain.Key("k"), client.Value{Data: []byte("v"), TTL: time.Minute}))
		s.start(once).ends("")
		s.target.cluster.Advance(50 * time.Second)
		s.target.shows("k=v")
		s.target.cluster.Advance(11 * time.Second)
		s.target.shows()
	})
}

func TestATargetWhoseClockIsAheadIsNotGivenAValueAgainAndAgain(t *testing.T) {
	play(t, func(s *script) {
		s.target.cluster.Advance(time.Hour)
		must(s.t, s.source.Put(s.t.Context(), plain.Key("k"), client.Value{Data: []byte("v"), TTL: time.Minute}))
		s.source.put("lasting", "v")
		s.start()
		time.Sleep(settle)
		s.target.shows("lasting=v")
		s.rests()
	})
}

func TestDataTypesAreMirrored(t *testing.T) {
	members := func(i int) []string { return []string{fmt.Sprint("m", i)} }
	for datatype, change := range map[string]func(int) client.Change{
		"counter": func(i int) client.Change { return client.CounterChange{By: int64(i - 3)} },
		"set":     func(i int) client.Change { return client.SetChange{Add: members(i)} },
		"gset":    func(i int) client.Change { return client.GSetChange{Add: members(i)} },
		"hll":     func(i int) client.Change { return client.HLLChange{Add: members(i)} },
		"map": func(i int) client.Change {
			inner := client.MapChange{Registers: map[string]string{"r": fmt.Sprint(i)}, Flags: map[string]bool{"f": i%2 == 0}}
			return client.MapChange{Counters: map[string]int64{"n": 2}, Sets: map[string]client.SetChange{"s": {Add: members(i)}}, Maps: map[string]client.MapChange{"m": inner}}
		},
	} {
		t.Run(datatype, func(t *testing.T) {
			play(t, func(s *script) {
				ctx, bucket := s.t.Context(), client.Bucket{Type: "t", Name: "b"}
				s.source.bucket, s.target.bucket = bucket, bucket
				must(s.t, s.source.SetProps(ctx, client.Bucket{Type: "t"}, client.Props{"datatype": datatype, "changes": true}))
				if datatype == "hll" { // the other types the mirror has to create
					must(s.t, s.target.SetProps(ctx, client.Bucket{Type: "t"}, client.Props{"datatype": datatype, "hll_precision": 4}))
				}
				r := s.start()
				for i := range 40 { // past two folds
					must(s.t, s.source.Apply(ctx, bucket.Key("k"), change(i)), s.source.Apply(ctx, bucket.Key("doomed"), change(i)))
					time.Sleep(10 * time.Millisecond)
				}
				s.converges(r)
				s.source.remove("doomed")
				must(s.t, s.target.Apply(ctx, bucket.Key("k"), change(99)))
				s.converges(r)
				s.rests()
				want, sourceErr := s.source.Fetch(ctx, bucket.Key("k"))
				got, targetErr := s.target.Fetch(ctx, bucket.Key("k"))
				must(s.t, sourceErr, targetErr)
				if got.Context = want.Context; !reflect.DeepEqual(got, want) {
					s.t.Errorf("the target has %+v, want %+v", got, want)
				}
			})
		})
	}
}

func TestAnOldCounterIsMirroredBesideItsPlainSiblings(t *testing.T) {
	play(t, func(s *script) {
		ctx, key := s.t.Context(), plain.Key("k")
		s.source.set(client.Props{"allow_mult": true})
		r := s.start()
		for range 2 {
			must(s.t, s.source.Increment(ctx, key, 5), s.source.Add(ctx, key, text("plain")))
			s.converges(r)
		}
		s.rests()
		if got, err := s.target.Fetch(ctx, key); err != nil || got.Counter != 10 {
			s.t.Errorf("the target counts %d, %v", got.Counter, err)
		}
	})
}

func TestAChangeOfEitherBucketsModeIsFollowed(t *testing.T) {
	play(t, func(s *script) {
		s.source.set(client.Props{"allow_mult": true})
		s.source.put("k", "older", "newer")
		r := s.start()
		s.converges(r)
		for _, step := range []struct {
			of       *site
			siblings bool
			want     string
		}{{s.target, false, "k=newer,older"}, {s.source, false, "k=newer"}, {s.source, true, "k=newer,older"}} {
			step.of.set(client.Props{"allow_mult": step.siblings})
			s.converges(r)
			s.target.shows(step.want)
		}
	})
}

func TestAKeyThatTheTargetRefusesHoldsUpNoOtherAndIsNotForgotten(t *testing.T) {
	play(t, func(s *script) {
		s.target.limitValues(1024)
		large := strings.Repeat("x", 2000)
		s.source.put("large", large)
		s.source.put("shrinks", large)
		s.source.put("small", "v")
		if r := s.start(once).ends("refuses 2 of the keys"); r.noted(`"large"`) != 1 || r.noted("the limit is 1024") != 2 {
			s.t.Errorf("the notes are %s", &r.notes)
		}
		s.target.shows("small=v")

		r := s.start()
		s.source.put("shrinks", "v")
		time.Sleep(settle)
		s.target.shows("shrinks=v", "small=v")
		if status := r.latest(); status.Refused != 1 || r.noted(`"large"`) != 1 {
			s.t.Errorf("after a restart the mirror says %+v, and %s", status, &r.notes)
		}
		r.kill()
		s.target.limitValues(4096)
		s.converges(s.start())
	})
}

func TestAValueCrossesFromTheSourceOnlyInItsEvent(t *testing.T) {
	play(t, func(s *script) {
		ops := make([]client.Op, 1100)
		for i := range ops {
			ops[i] = client.Op{Verb: client.OpPut, Key: plain.Key(fmt.Sprint(i)), Value: text("v")}
		}
		for _, result := range s.source.Batch(s.t.Context(), ops) {
			must(s.t, result.Err)
		}
		reads := s.source.count(func(r request) bool { return r.Method == http.MethodPost })
		r := s.start()
		s.converges(r)
		s.source.put("1", "again")
		s.converges(r)
		if status := r.latest(); reads.Load() != 0 || status.Written != 1101 {
			s.t.Errorf("%d reads of the source, and %+v", reads.Load(), status)
		}
	})
}

func TestAKeyThatTheTargetTakesOnlyInPartIsNotWrittenAgainAndAgain(t *testing.T) {
	play(t, func(s *script) {
		s.target.limitValues(1024)
		s.source.set(client.Props{"allow_mult": true})
		s.source.put("k", "small", strings.Repeat("x", 2000))
		r := s.start()
		time.Sleep(settle)
		s.rests()
		if status := r.latest(); status.Refused != 1 {
			s.t.Errorf("the mirror says %+v", status)
		}
		s.target.limitValues(4096)
		time.Sleep(time.Minute)
		s.converges(r)
	})
}
