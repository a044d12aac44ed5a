//go:build unix

package chaos

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAcknowledgedWritesSurviveKillingEveryNode(t *testing.T) {
	shareMachine(t)
	nodes, l := newCluster(t).form(3), newLedger(t)
	for round := range sized(1, 5) {
		stop := l.load(sized(150, 3000), "w=quorum", nodes...)
		kill(nodes...)
		_ = stop() // the writes in flight have failed
		began := time.Now()
		start(nodes...)
		t.Logf("round %d: %d keys acknowledged, serving again after %v", round, len(l.keys(true)), time.Since(began).Round(time.Millisecond))
		l.wantRead("r=quorum", nodes...)
	}
}

func TestKillingOneOfThreeNodesFailsNoRequest(t *testing.T) {
	shareMachine(t)
	nodes, l := newCluster(t).form(3), newLedger(t)
	for _, victim := range nodes[:sized(1, 3)] {
		others := without(nodes, victim)
		stop := l.load(sized(50, 2000), "w=quorum", others...)
		kill(victim)
		l.put(sized(30, 2000), others...)
		must(t, stop())
		l.remove(sized(10, 500), others...)
		l.wantRead("r=quorum", others...)
		start(victim)
	}
}

// A heldPut is a request that a node has admitted, and whose body it is waiting for.
type heldPut struct {
	net.Conn
	answers *bufio.Reader
}

func (n *node) holdPut(path string, bodyBytes int) (heldPut, *http.Response) {
	n.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.URL, "http://"))
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	must(n.t, conn.SetDeadline(time.Now().Add(patience)))
	p := heldPut{conn, bufio.NewReaderSize(conn, 256)}
	return p, p.send(n.t, fmt.Sprintf("PUT %s?%s HTTP/1.1\r\nHost: kvd\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n",
		path, with("w=quorum").Query, bodyBytes))
}

func (p heldPut) send(t *testing.T, text string) *http.Response {
	t.Helper()
	_, err := io.WriteString(p, text)
	must(t, err)
	r, err := http.ReadResponse(p.answers, nil)
	must(t, err)
	must(t, r.Body.Close())
	return r
}

func TestSIGTERMExitsZeroAndIsNotLeaving(t *testing.T) {
	shareMachine(t)
	nodes, l := newCluster(t).form(3), newLedger(t)
	victim := nodes[0]
	stop := l.load(sized(50, 2000), "w=quorum", nodes[1:]...)
	held, _ := victim.holdPut("/buckets/b/keys/draining", 1)

	began := time.Now()
	victim.signal(syscall.SIGTERM)
	eventually(t, func() error {
		_, err := victim.Status(t.Context())
		return unless(err != nil, "the node still takes new requests")
	})
	// Its body came too late to be served, but it is owed a certain answer.
	if r := held.send(t, "v"); r.StatusCode != http.StatusNoContent && r.Header.Get("X-Kvd-Outcome") != "not-applied" {
		t.Errorf("the request in progress got %s, outcome %q", r.Status, r.Header.Get("X-Kvd-Outcome"))
	}
	victim.wantExit(0, "")
	within(t, 5*time.Second, "stopping", began)
	must(t, stop())

	start(victim)
	settle(nodes...)
	l.awaitHeld(3, nodes...)
}

func TestASecondProcessOnADirectoryIsRefusedAndHarmsNothing(t *testing.T) {
	shareMachine(t)
	c, l := newCluster(t), newLedger(t)
	first, second := c.form(1)[0], c.add()
	l.put(10, first)
	second.dir = first.dir
	second.launch()
	second.wantExit(1, "in use by another kvd")
	l.put(10, first)
	l.wantRead("r=quorum", first)
}
