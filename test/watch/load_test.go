package watch

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
)

// ask sends a request to node 0, and reads nothing.
func (c *cluster) ask(path, header string) net.Conn {
	conn, err := c.HTTP.Transport.(*http.Transport).DialContext(c.t.Context(), "tcp", c.Machine(0).HTTPAddr)
	c.check(err)
	c.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", path, header)
	c.check(err)
	return conn
}

// bothWays are the headers of a poll and of a stream.
var bothWays = []string{"Accept: application/json", asEvents}

// idleReaders has readers of every kind wait at node 0.
func (c *cluster) idleReaders() {
	_, cursor := c.catchUp(feed+"?", "now")
	for _, header := range bothWays {
		c.ask(feed+"?wait=300&since="+cursor, header)
	}
	inside := c.embedded()
	go func() {
		for _, err := range inside.Watch(c.t.Context(), b, client.WatchOptions{Since: cursor}) {
			if err != nil {
				return
			}
		}
	}()
	time.Sleep(time.Second)
}

func TestWaitingReadersTakeNoPlaceFromOtherRequests(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.idleReaders()
		for i := range service.MaxDataRequests {
			request, err := c.Machine(0).Node().Service().Admit(c.t.Context(), service.Trusted, service.Data)
			if err != nil {
				c.t.Fatalf("after %d requests: %v", i, err)
			}
			defer request.Release()
		}
		c.poll(feed)
	})
}

const bigBytes = 4 << 20

func TestReadersDoNotHoldUpAGracefulStop(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.put("big", strings.Repeat("v", bigBytes))
		for _, header := range bothWays {
			c.ask(feed, header) // these stall in the middle of the value
		}
		c.idleReaders()
		began := time.Now()
		c.check(c.Machine(0).Node().Close())
		if took := time.Since(began); took > 2*time.Second {
			c.t.Errorf("the stop took %v", took)
		}
	})
}

func TestReadersThatStopReadingHoldNothingBackAndLittleMemory(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		// The values of so many are more than the coordinator's budget, and than may wait for slow readers.
		const readers, mayWait = 40, (64 << 20) / bigBytes
		c.put("big", strings.Repeat("v", bigBytes))
		var stalled []net.Conn
		for i := range readers {
			header := "Accept: " + api.RawValuesType // which is the quickest to encode
			if i < len(bothWays) {
				header = bothWays[i]
			}
			stalled = append(stalled, c.ask(feed, header))
			synctest.Wait()
		}
		began := time.Now()
		c.want(http.StatusOK, "vvv", "GET /buckets/b/keys/big")
		if events, _ := c.catchUp(feed+"?", ""); len(events) != 1 || time.Since(began) > 500*time.Millisecond {
			c.t.Errorf("beside stalled readers, a get and %d events took %v", len(events), time.Since(began))
		}
		whole := func(conns ...net.Conn) (count int) {
			for _, conn := range conns {
				c.check(conn.SetReadDeadline(time.Now().Add(time.Millisecond)))
				if n, _ := io.Copy(io.Discard, conn); n > bigBytes {
					count++
				}
			}
			return count
		}
		time.Sleep(3 * time.Second)
		if kept := whole(stalled...); kept > mayWait {
			c.t.Errorf("the node kept the answers of %d stalled readers", kept)
		}

		slow := c.ask(feed, asEvents)
		if time.Sleep(time.Minute); whole(slow) != 1 {
			c.t.Error("a slow reader was cut off, though memory was not short")
		}
	})
}
