//go:build unix

package chaos

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/workload"
)

// A heldPut is a request on a connection of its own, whose bytes leave when the test says.
type heldPut struct {
	net.Conn
	answers *bufio.Reader
}

// beginPut sends a put without its body. It returns even if the node is frozen, since the kernel takes the bytes.
func (n *node) beginPut(key workload.Key, bodyBytes int, lastHeader string) heldPut {
	t := n.t
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.URL, "http://"))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	put := heldPut{conn, bufio.NewReaderSize(conn, 256)}
	put.send(t, fmt.Sprintf("PUT %s?timeout=60000 HTTP/1.1\r\nHost: %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n%s\r\n\r\n",
		key.Path(), conn.RemoteAddr(), bodyBytes, lastHeader))
	return put
}

// holdPuts returns requests that the node has admitted, and whose one byte of body it is waiting for.
// It sends them all before it reads an answer, as a node waits only so long for a body.
func (n *node) holdPuts(count int) []heldPut {
	t := n.t
	t.Helper()
	held := make([]heldPut, count)
	for i := range held {
		held[i] = n.beginPut(workload.Key{Bucket: "b", Name: "held"}, 1, "Expect: 100-continue")
	}
	for i, put := range held {
		if status, _ := put.answer(t); status != http.StatusContinue {
			t.Fatalf("request %d of %d got %d", i+1, count, status)
		}
	}
	return held
}

func (p heldPut) send(t *testing.T, text string) {
	t.Helper()
	_, err := io.WriteString(p, text)
	must(t, err)
}

func (p heldPut) answer(t *testing.T) (status int, outcome string) {
	t.Helper()
	r, err := http.ReadResponse(p.answers, nil)
	must(t, err)
	must(t, r.Body.Close())
	return r.StatusCode, r.Header.Get("X-Kvd-Outcome")
}
