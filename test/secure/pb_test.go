package secure

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/pbclient"
	"github.com/kvd/kvd/test/internal/rig"
)

// withPB runs a test on a simulated node that serves Protocol Buffers.
func withPB(t *testing.T, test func(c *cluster, dial func() *pbclient.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 1, Simulated: true}, nil)
		check(t, c.Machine(0).Node().Close())
		c.Start(0, func(s *node.Settings) { s.PBAddr = strings.Replace(s.HTTPAddr, ":8098", ":8087", 1) })
		test(c, func() *pbclient.Conn {
			socket, err := c.HTTP.Transport.(*http.Transport).DialContext(t.Context(), "tcp", c.Machine(0).PBAddr)
			check(t, err)
			t.Cleanup(func() { _ = socket.Close() })
			return pbclient.Over(socket)
		})
	})
}

func (c *cluster) wantFrame(err error, text string) {
	c.t.Helper()
	if failure, ok := errors.AsType[pbclient.Error](err); !ok || !strings.Contains(failure.Error(), text) {
		c.t.Errorf("got %v, want an error frame with %q", err, text)
	}
}

func (c *cluster) wantClosed(conn *pbclient.Conn) {
	c.t.Helper()
	if err := conn.Receive(riakpb.CodeError, nil); !errors.Is(err, io.EOF) {
		c.t.Errorf("got %v, want the end of the connection", err)
	}
}

func putOverPB(conn *pbclient.Conn, bucket string) error {
	return conn.Call(riakpb.CodePutRequest, &riakpb.PutRequest{Bucket: []byte(bucket), Key: []byte("k"), Content: &riakpb.Content{Value: []byte(storedValue)}}, nil)
}

func TestProtocolBuffersNeedTLSAndATokenThatIsStillGood(t *testing.T) {
	withPB(t, func(c *cluster, dial func() *pbclient.Conn) {
		conn, secret := dial(), c.createToken(0, "shop", `{"right":"write","type":"default","bucket":"b"}`)
		c.wantFrame(putOverPB(conn, "b"), "please STARTTLS first")
		c.wantFrame(conn.LogIn(secret), "please STARTTLS first")
		check(c.t, conn.StartTLS(c.trust))
		c.wantFrame(conn.StartTLS(c.trust), "started already")
		c.wantFrame(putOverPB(conn, "b"), "please authenticate first")
		c.wantFrame(conn.LogIn("wrong"), "Authentication failed")
		check(c.t, conn.LogIn(secret))

		time.Sleep(time.Minute) // the time for logging in no longer counts
		check(c.t, putOverPB(conn, "b"))
		c.wantFrame(putOverPB(conn, "other"), "riak_kv.put")
		// The refusal does not tell whether the type exists.
		c.wantFrame(conn.Call(riakpb.CodeSetTypeRequest, &riakpb.SetTypeRequest{Type: []byte("t"), Props: &riakpb.Props{}}, nil), "Permission denied")

		c.do(0, c.admin, "DELETE /admin/tokens/shop", "").is(http.StatusNoContent)
		c.wantFrame(putOverPB(conn, "b"), "revoked")
		c.wantClosed(conn)
	})
}

func TestStrangersOnProtocolBuffersAreCutOff(t *testing.T) {
	withPB(t, func(c *cluster, dial func() *pbclient.Conn) {
		guesser := dial()
		check(c.t, guesser.StartTLS(c.trust))
		for _, guess := range []string{"", "a", "b"} {
			c.wantFrame(guesser.LogIn(guess), "Authentication failed")
		}
		c.wantClosed(guesser)

		hasty := dial()
		_, err := hasty.Write([]byte("\x00\x00\x00\x01\xff" + "\x00\x00\x00\x01\x01"))
		check(c.t, err)
		c.wantFrame(hasty.Receive(riakpb.CodeStartTLS, nil), "nothing may follow STARTTLS")
		c.wantClosed(hasty)

		began, lingerer := time.Now(), dial()
		time.Sleep(20 * time.Second)
		c.wantFrame(lingerer.Call(riakpb.CodePingRequest, nil, nil), "please STARTTLS first")
		c.wantClosed(lingerer)
		if took := time.Since(began); took.Round(time.Second) != 30*time.Second {
			c.t.Errorf("a stranger was cut off after %v", took)
		}
	})
}

func TestAPutThatCannotSucceedStillNeedsTheRightToWrite(t *testing.T) {
	withPB(t, func(c *cluster, dial func() *pbclient.Conn) {
		conn := dial()
		check(c.t, conn.StartTLS(c.trust))
		check(c.t, conn.LogIn(c.createToken(0, "reader", `{"right":"read"}`)))
		swap := &riakpb.PutRequest{Bucket: []byte("b"), Key: []byte("k"), Content: &riakpb.Content{Value: []byte("v")}, IfNotModified: new(true)}
		c.wantFrame(conn.Call(riakpb.CodePutRequest, swap, nil), "Permission denied for riak_kv.put")
	})
}
