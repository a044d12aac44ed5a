package secure

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/test/internal/rig"
)

// These take minutes, so the network and the clock are simulated. The server is the real one.
func TestSlowClientsAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 1, Simulated: true}, nil)
		const bigBytes = 4 << 20
		c.do(0, c.admin, "PUT /buckets/b/keys/big", strings.Repeat("v", bigBytes)).is(204)
		dial := func(text string) net.Conn {
			conn, err := c.HTTP.Transport.(*http.Transport).DialContext(t.Context(), "tcp", c.Machine(0).HTTPAddr)
			check(t, err)
			check(t, conn.SetDeadline(time.Now().Add(10*time.Minute)))
			t.Cleanup(func() { _ = conn.Close() })
			if text == "" {
				return conn
			}
			secured := tls.Client(conn, c.trust)
			_, err = io.WriteString(secured, text)
			check(t, err)
			return secured
		}
		headers := " HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\n"
		token, length := "Authorization: Bearer "+c.admin+"\r\n", "Content-Length: 1000\r\n\r\n"

		for name, client := range map[string]struct {
			says    string
			trickle bool
			within  time.Duration
			gets    string
		}{
			"no handshake":                  {"", false, 30 * time.Second, ""},
			"endless headers":               {"GET /ping" + headers + "X-Slow: ", true, 30 * time.Second, ""},
			"an endless body":               {"PUT " + k + headers + token + length, true, 2 * time.Minute, "HTTP/1.1 408"},
			"an endless body with no token": {"PUT " + k + headers + length, true, 2 * time.Minute, ""},
			"an idle connection":            {"GET /ping" + headers + "\r\n", false, 2 * time.Minute, "HTTP/1.1 200"},
		} {
			conn, began, trickled := dial(client.says), time.Now(), make(chan struct{})
			go func() {
				defer close(trickled)
				for client.trickle {
					time.Sleep(7 * time.Second)
					if _, err := conn.Write([]byte("x")); err != nil {
						return
					}
				}
			}()
			got, _ := io.ReadAll(conn)
			if took := time.Since(began); took < client.within || took > client.within+5*time.Second || !strings.HasPrefix(string(got), client.gets) {
				t.Errorf("%s: got %.100q, and was cut off after %v", name, got, took)
			}
			_ = conn.Close()
			<-trickled
		}
		c.do(0, c.admin, "GET "+k, "").is(404)

		for wait, whole := range map[time.Duration]bool{time.Minute: true, 3 * time.Minute: false} {
			conn := dial("GET /buckets/b/keys/big" + headers + token + "\r\n")
			time.Sleep(wait)
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			check(t, err)
			if n, _ := io.Copy(io.Discard, resp.Body); (n == bigBytes) != whole {
				t.Errorf("a client that did not read for %v got %d bytes", wait, n)
			}
			_ = resp.Body.Close()
		}
		c.do(0, "", "GET /ping", "", fmt.Sprintf("X-Large: %0300000d", 0)).is(431)
	})
}
