package watch

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/test/internal/rig"
)

func TestAStreamThatBreaksAnywhereResumesWithoutAGap(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		const keys = 7
		for i := range keys {
			c.put(fmt.Sprint(i), "v")
		}
		whole := c.stream(0, feed+"?max_results=3").until(`"caught_up":true`)
		for cut := range whole {
			seen, id := map[api.Bytes]bool{}, ""
			apply := func(blocks []block) {
				for _, fields := range blocks {
					if given, ok := fields["id"]; ok {
						id = given
					}
					if data, ok := fields["data"]; ok && fields["event"] == "" {
						var e api.Event
						c.check(json.Unmarshal([]byte(data), &e))
						seen[e.Key] = true
					}
				}
			}
			apply(whole[:cut])
			if id == "" {
				continue
			}
			// The URL's since is out of date in a reconnection, and must not count.
			rest := c.stream(1, feed+"?since=now", "Last-Event-ID: "+id).until(`"caught_up":true`)
			if rest[0]["id"] != id {
				c.t.Errorf("the stream begins with %q, which makes a reader forget its ID", rest[0])
			}
			if apply(rest); len(seen) != keys {
				c.t.Errorf("a reader that was cut off after %d blocks has only %v", cut, seen)
			}
		}
		if last := whole[len(whole)-1]; last["event"] != "cursor" || last["id"] == "" || !strings.Contains(last["data"], last["id"]) {
			c.t.Errorf("the stream catches up with %q", last)
		}
	})
}

func TestAnIdleStreamIsKeptAliveAndOutlastsEveryTimeout(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		s, cursors := c.stream(0, feed), 0
		s.until(`"caught_up":true`)
		for began, last := time.Now(), time.Now(); time.Since(began) < 390*time.Second; last = time.Now() {
			fields := s.next()
			if fields == nil || time.Since(last) > 21*time.Second {
				c.t.Fatalf("after %v, and a silence of %v, the stream has %q", time.Since(began), time.Since(last), fields)
			}
			if fields["event"] == "cursor" {
				cursors++
			}
		}
		if cursors != 6 {
			c.t.Errorf("six and a half minutes brought %d cursors", cursors)
		}
		c.put("late", "v")
		s.until(`"key":"late"`)
	})
}

func TestAStreamSaysWhyItEnds(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		wantEnd := func(s stream, status string) {
			c.t.Helper()
			blocks := s.until(`"status":` + status)
			if last := blocks[len(blocks)-1]; last["event"] != "error" || s.next() != nil {
				c.t.Errorf("the stream goes on after %q", last)
			}
		}
		s := c.stream(0, feed)
		blocks := s.until(`"caught_up":true`)
		id := blocks[len(blocks)-1]["id"]
		c.Crash(1)
		c.Crash(2)
		wantEnd(s, "503")
		c.want(http.StatusServiceUnavailable, "", "GET "+feed, asEvents)
		// An EventSource that met a 503 would never try again.
		wantEnd(c.stream(0, feed, "Last-Event-ID: "+id), "503")
	})
}

// listener prints what Node.js's EventSource is told.
const listener = `
const source = new EventSource(process.argv[1])
source.onmessage = e => console.log(JSON.parse(e.data).key)
source.addEventListener("cursor", e => JSON.parse(e.data).caught_up && console.log("caught up"))
source.onerror = () => source.readyState == EventSource.CLOSED ? (console.log("closed"), process.exit()) : 0
setInterval(() => {}, 1000)`

func TestARealEventSourceResumesAfterARestartAndStopsAt410(t *testing.T) {
	const flag = "--experimental-eventsource"
	if err := exec.Command("node", flag, "-e", "EventSource").Run(); err != nil {
		t.Skipf("this needs Node.js 20.18 or later: %v", err)
	}
	c := newCluster(t, rig.Config{Nodes: 3})
	c.put("before", "v")
	url := c.URL(0)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	node := exec.CommandContext(ctx, "node", flag, "-e", listener, url+feed+"?since=now&wait=1")
	out, err := node.StdoutPipe()
	c.check(err)
	c.check(node.Start())
	defer func() {
		cancel()
		_ = node.Wait()
	}()
	lines := bufio.NewScanner(out)
	await := func(want string) {
		t.Helper()
		for lines.Scan() {
			if lines.Text() == want {
				return
			}
		}
		t.Fatalf("the EventSource has not said %q", want)
	}
	await("caught up")
	c.put("live", "v")
	await("live")

	c.check(c.Machine(0).Node().Close())
	c.put("missed", "v")
	if c.Start(0); c.URL(0) != url {
		t.Skip("another program has taken the node's port")
	}
	await("missed")
	c.restartFeed()
	await("closed")
}
