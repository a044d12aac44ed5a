package badgerdb

import (
	"fmt"
	"slices"
	"testing"
)

// BenchmarkScan takes a seek and some rows from the middle of 100,000 that are in tables.
func BenchmarkScan(b *testing.B) {
	const n = 100_000
	s, err := Open(smallIn(b.TempDir()), Expected{})
	must(b, err)
	defer func() { must(b, s.Close()) }()
	for some := range slices.Chunk(rows("k", n, noise(8)), n/20) {
		must(b, s.Write(some))
	}
	must(b, s.flush())
	snapshot, err := s.Snapshot()
	must(b, err)
	defer snapshot.Release()
	for _, most := range []int{4, 1000} {
		for _, order := range []string{"asc", "desc"} {
			b.Run(fmt.Sprint(most, "/", order), func(b *testing.B) {
				for b.Loop() {
					seen := 0
					visit := func(_, _ []byte) bool { seen++; return seen < most }
					if order == "asc" {
						err = snapshot.Scan([]byte("k"), []byte("k50000"), visit)
					} else {
						err = snapshot.ScanBack([]byte("k"), []byte("k50000"), visit)
					}
					if err != nil || seen != most {
						b.Fatalf("it saw %d rows: %v", seen, err)
					}
				}
			})
		}
	}
}
