package queries

import (
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/stage"
)

const (
	termX     = "X-Riak-Index-t_bin: x"
	twoSecond = "X-Kvd-TTL: 2"
)

// expectGone checks every way in which the bucket's only key could show.
func (s site) expectGone(bucket string) {
	s.t.Helper()
	s.expect(withTerm(bucket, "x"))
	s.expect(allKeys(bucket))
	s.expect(allBuckets)
	for _, via := range s.Running() {
		s.do(via, 404, "GET "+keyPath(bucket, "k"), "")
	}
}

func TestAValueLeavesReadsAndIndexesWhenItSaidItWould(t *testing.T) {
	inBothModes(t, stage.Config{Nodes: 4}, func(t *testing.T, s site, bucket string) {
		path, began := keyPath(bucket, "k"), time.Now()
		s.do(0, 204, "PUT /buckets/"+bucket+"/props", `{"props":{"ttl":2}}`, "Content-Type: application/json")
		s.do(s.Others("k")[0], 204, "PUT "+path, "v", termX)
		expires, err := time.Parse(time.RFC3339Nano, s.do(1, 200, "GET "+path, "").Header.Get("X-Kvd-Expires"))
		if err != nil || expires.Before(began.Add(2*time.Second)) || time.Until(expires) > 2*time.Second+time.Millisecond {
			t.Fatalf("written at %v, it expires at %v, %v", began, expires, err)
		}
		s.Pass(time.Until(expires) - time.Millisecond)
		s.do(2, 200, "GET "+path, "")
		s.expect(withTerm(bucket, "x"), "k")
		s.Pass(time.Until(expires))
		s.expectGone(bucket)

		s.do(3, 404, "DELETE "+path, "")
		s.do(3, 204, "PUT "+path, "again", "If-None-Match: *", "X-Kvd-TTL: never")
		s.Pass(3 * time.Second)
		if r := s.do(0, 200, "GET "+path, ""); r.Body != "again" || r.Header.Get("X-Kvd-Expires") != "" {
			t.Errorf("the new value is %q with %v", r.Body, r.Header)
		}
	})
}

func TestExpiryUncoversNothingThatAnOwnerStillHolds(t *testing.T) {
	inBothModes(t, stage.Config{Nodes: 3}, func(_ *testing.T, s site, bucket string) {
		path := keyPath(bucket, "k")
		s.Hold(stage.Exchanges())
		old := s.do(0, 200, "PUT "+path+"?w=all&returnbody=true", "old", termX)
		missed := s.Hold(stage.Any[*wire.Store]().To(2))
		s.do(0, 204, "PUT "+path, "new", termX, twoSecond, "X-Riak-Vclock: "+old.Context)
		missed.Lift()
		s.Pass(2*time.Second + time.Millisecond)
		s.Crash(0)
		s.expectGone(bucket)
	})
}

func TestAnExpiredSiblingTakesOnlyItself(t *testing.T) {
	run(t, stage.Config{Nodes: 3}, func(_ *testing.T, s site) {
		s.do(0, 204, "PUT "+keyPath(siblings, "k"), "lasting", termX)
		s.Pass(time.Millisecond) // n1 may not have heard of that yet, and must stamp a later time
		s.do(1, 204, "PUT "+keyPath(siblings, "k"), "brief", termX+", y", twoSecond)
		s.Expect(s.Get(2, "k"), "lasting", "brief")
		s.Pass(2*time.Second + time.Millisecond)
		s.Expect(s.Get(2, "k"), "lasting")
		s.expect(withTerm(siblings, "x"), "k")
		s.expect(withTerm(siblings, "y"))

		// A bucket that shows only its newest value must not fall back on a hidden one.
		s.do(0, 204, "PUT /buckets/"+siblings+"/props", `{"props":{"allow_mult":false}}`, "Content-Type: application/json")
		s.Expect(s.Get(2, "k"))
		s.expectGone(siblings)
	})
}

func TestIndexesShowOnlyTheSiblingsThatAGetShows(t *testing.T) {
	run(t, stage.Config{Nodes: 3}, func(_ *testing.T, s site) {
		allowMult := func(value string) {
			for _, via := range s.Running() {
				s.do(via, 204, "PUT /buckets/"+siblings+"/props", `{"props":{"allow_mult":`+value+`}}`, "Content-Type: application/json")
			}
		}
		s.do(0, 204, "PUT "+keyPath(siblings, "k")+"?w=all", "older", termX)
		s.do(0, 204, "PUT "+keyPath(siblings, "k")+"?w=all", "newer", "X-Riak-Index-t_bin: y")
		allowMult("false")
		s.Expect(s.Get(2, "k"), "newer")
		s.expect(withTerm(siblings, "x"))
		s.expect(withTerm(siblings, "y"), "k")
		s.expect(allKeys(siblings), "k")
		s.expect(allBuckets, siblings)
		allowMult("true")
		s.Expect(s.Get(2, "k"), "older", "newer")
		s.expect(withTerm(siblings, "x"), "k")
	})
}

func TestAKeyedRetryNeitherProlongsNorRevivesAValue(t *testing.T) {
	for name, wait := range map[string]time.Duration{"before it expires": time.Second, "afterwards": 3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, stage.Config{Nodes: 3}, func(_ *testing.T, s site, bucket string) {
				try := func(via int) {
					s.do(via, 204, "PUT "+keyPath(bucket, "k"), "v", termX, twoSecond, "Idempotency-Key: i")
				}
				s.Hold(stage.Exchanges())
				missed := s.Hold(stage.Any[*wire.Store]().To(2))
				try(0)
				missed.Lift()
				s.Pass(wait)
				try(2) // which knows nothing of the first try
				s.Pass(max(0, 2*time.Second-wait) + time.Millisecond)
				s.expectGone(bucket)
				try(1)
				s.expectGone(bucket)
			})
		})
	}
}

func TestExpiredValuesAreSweptWithTheirIndexRows(t *testing.T) {
	run(t, stage.Config{Nodes: 3, SweepInterval: time.Second, RetryWindow: 2 * time.Second}, func(_ *testing.T, s site) {
		s.do(0, 204, "PUT "+keyPath(siblings, "k")+"?w=all", "v", termX, twoSecond, "Idempotency-Key: i")
		s.do(0, 204, "PUT "+keyPath(siblings, "later")+"?w=all", "v", "X-Kvd-TTL: 3600")
		s.Until("the expired value is off the disks", func() bool { return len(s.Storers("k")) == 0 && s.Forgotten() })
		for _, i := range s.Running() {
			if rows := slices.DeleteFunc(s.Machine(i).Disk.Keys(nil), func(key []byte) bool { return !isIndexRow(key) }); len(rows) != 1 {
				s.t.Errorf("n%d has the index rows %q, and one key", i, rows)
			}
		}
		s.expect(allKeys(siblings), "later")
	})
}
