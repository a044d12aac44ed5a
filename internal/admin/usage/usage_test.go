package usage

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
)

func named(name string) object.Key { return object.Key{Type: "t", Bucket: "b", Name: name} }

func TestWhatStandsOutIsFoundAmongManyKeys(t *testing.T) {
	const requests, writers, hotEvery = 200_000, 4, 200
	r := NewRecorder()
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			// Each other key has one request, whose size and time are its number.
			for _, n := range rand.New(rand.NewPCG(uint64(w), 0)).Perm(requests / writers) {
				n = n*writers + w
				o := service.Observation{Verb: service.Put, Key: named(fmt.Sprint(n)), Began: r.started, Took: time.Duration(requests - n), Bytes: n}
				if n%hotEvery == 100 {
					o.Verb, o.Key = service.Get, named("hot")
				}
				r.Record(&o, false)
			}
		})
	}
	group.Wait()
	// In any order it loses at most a fifth of its group's requests, which are its own and a 128th of the others.
	top := r.Report("n")
	if hot, all := top.Busiest[0], int64(requests/hotEvery); hot.Key != named("hot") || hot.Reads > all || hot.Reads < all/3 || hot.Writes != 0 {
		t.Errorf("a key had %d reads, and the busiest is %+v", all, hot)
	}
	if second := top.Busiest[1]; second.Reads != 0 || second.Writes != 1 || len(top.Busiest) != maxReportedKeys {
		t.Errorf("%d keys are listed, of which the second is %+v", len(top.Busiest), second)
	}
	if len(top.Largest) != boardSize || len(top.Slowest) != boardSize {
		t.Fatalf("%d large keys and %d slow requests are listed", len(top.Largest), len(top.Slowest))
	}
	for i := range boardSize {
		if large, slow := top.Largest[i], top.Slowest[i]; large.Key != named(fmt.Sprint(requests-1-i)) || slow.Key != named(fmt.Sprint(i)) {
			t.Fatalf("in place %d are %+v and %+v", i, large, slow)
		}
	}
}

func TestOneKeyTakesOnePlaceAndAFailedWriteHasNoSize(t *testing.T) {
	r := NewRecorder()
	for i := range 2 * boardSize {
		r.Record(&service.Observation{Verb: service.Put, Key: named("k"), Began: r.started, Took: time.Duration(10 + i), Bytes: 10 + i}, false)
	}
	r.Record(&service.Observation{Verb: service.Get, Key: named("k"), Began: r.started, Took: 2, Bytes: 2}, false)
	r.Record(&service.Observation{Verb: service.Put, Key: named("refused"), Began: r.started, Took: 1, Bytes: 1000, Err: &service.Error{}}, true)
	top := r.Report("n")
	if len(top.Largest) != 1 || top.Largest[0].Bytes != 9+2*boardSize || len(top.Slowest) != 3 || top.Slowest[0].Took != 9+2*boardSize {
		t.Errorf("got %+v", top)
	}
}

func TestMembersCountsAreAddedUpOnlyAsFarAsAllReach(t *testing.T) {
	position := func(bucket string) []byte { return object.Key{Bucket: bucket}.Bytes() }
	answer := func(through []byte, buckets ...string) *wire.Counts {
		counts := &wire.Counts{Through: through}
		for _, b := range buckets {
			counts.Buckets = append(counts.Buckets, wire.BucketCount{Position: position(b), Count: wire.Count{Keys: 1}})
		}
		return counts
	}
	all := index.Type("")
	got, left, err := addUp([]*wire.Counts{answer(all.To, "b", "c", "d"), answer(position("c"), "a", "b")}, all)
	want := []Bucket{{object.Key{Bucket: "a"}, wire.Count{Keys: 1}}, {object.Key{Bucket: "b"}, wire.Count{Keys: 2}}}
	if err != nil || !slices.Equal(got, want) || !slices.Equal(left.From, position("c")) || !slices.Equal(left.To, all.To) {
		t.Errorf("got %v, with %q left, and %v", got, left, err)
	}
}

// BenchmarkRecord is all that the lists cost a request. Each iteration of the parallel one takes twice its time in CPU, on two cores.
func BenchmarkRecord(b *testing.B) {
	for _, keys := range []int{1, 50, 100_000} {
		requests := make([]service.Observation, 1<<17)
		for i := range requests {
			requests[i] = service.Observation{
				Verb: service.Get, Key: named(fmt.Sprintf("user-%012d", rand.N(keys))), Began: time.Now(),
				Took: time.Duration(rand.ExpFloat64() * float64(time.Millisecond)), Bytes: 100 + rand.N(1000),
			}
		}
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			r := NewRecorder()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.Record(&requests[i%len(requests)], false)
			}
		})
		b.Run(fmt.Sprint(keys, " keys in parallel"), func(b *testing.B) {
			r := NewRecorder()
			b.RunParallel(func(pb *testing.PB) {
				for i := rand.N(len(requests)); pb.Next(); i++ {
					r.Record(&requests[i%len(requests)], false)
				}
			})
		})
	}
}
