package queries

import (
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/stage"
)

func TestADateTellsTwoWritesOfOneSecondApart(t *testing.T) {
	inBothModes(t, stage.Config{Nodes: 3}, func(_ *testing.T, s site, bucket string) {
		for via, key := range []string{"a", "b", "c"} {
			path := keyPath(bucket, key)
			s.Pass(time.Until(time.Now().Add(2 * time.Second).Truncate(time.Second).Add(100 * time.Millisecond)))
			s.do(0, 204, "PUT "+path+"?w=all", "first")
			first := s.do(1, 200, "GET "+path, "")
			since := "If-Modified-Since: " + first.Header.Get("Last-Modified")
			s.do(2, 304, "GET "+path, "", since)
			s.Pass(100 * time.Millisecond)
			s.do(via, 204, "PUT "+path, "second", "X-Riak-Vclock: "+first.Context)
			s.do(2, 200, "GET "+path, "", since)
		}
	})
}
