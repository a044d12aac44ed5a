//go:build unix

package chaos

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// A heldPut is a request that a node has admitted, and whose one byte of body it is waiting for.
type heldPut struct {
	net.Conn
	answers *bufio.Reader
}

// holdPuts sends them all before it reads an answer, as a node waits only so long for a body.
func (n *node) holdPuts(count int) []heldPut {
	t := n.t
	t.Helper()
	held := make([]heldPut, count)
	for i := range held {
		conn, err := net.Dial("tcp", strings.TrimPrefix(n.URL, "http://"))
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		held[i] = heldPut{conn, bufio.NewReaderSize(conn, 256)}
		held[i].send(t, "PUT /buckets/b/keys/held?timeout=60000 HTTP/1.1\r\nHost: "+conn.RemoteAddr().String()+"\r\n"+
			"Content-Type: text/plain\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n")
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
