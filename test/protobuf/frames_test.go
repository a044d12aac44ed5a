package protobuf

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/rig"
)

func header(code riakpb.Code, size int) []byte {
	return riakpb.AppendHeader(nil, riakpb.Header{Code: code, Size: int64(size)})
}

func frame(t testing.TB, e exchange, request string) []byte {
	b, err := riakpb.AppendFrame(nil, e.code, parse(t, e.request, request))
	must(t, err)
	return b
}

func (c client) write(pieces ...[]byte) {
	c.t.Helper()
	_, err := c.Write(bytes.Join(pieces, nil))
	must(c.t, err)
}

func (c client) receivesError(start string) {
	c.t.Helper()
	wantError(c.t, c.Receive(riakpb.CodeError, nil), start)
}

func (c client) isClosed() {
	c.t.Helper()
	if err := c.Receive(riakpb.CodeError, nil); !errors.Is(err, io.EOF) {
		c.t.Errorf("got %v, want the end of the connection", err)
	}
}

func putOf(size int) string { return k + `content{value:"` + strings.Repeat("v", size) + `"}` }

func TestValuesOfAnySizeComeBackWhole(t *testing.T) {
	c := oneNode(t)
	for _, size := range []int{0, 127, 128, 8<<10 - 12, 8<<10 - 11, 100_000, maxValueBytes} {
		c.do(put, putOf(size))
		if got := c.read(k).Content[0].Value; string(got) != strings.Repeat("v", size) {
			t.Errorf("put %d bytes, and got %d", size, len(got))
		}
	}
}

func TestRequestsThatAreSentTogetherAreAnsweredInOrder(t *testing.T) {
	c := oneNode(t)
	c.write(header(riakpb.CodePingRequest, 4), []byte("junk"), frame(t, put, putOf(1)), header(23, 3), []byte("job"), frame(t, remove, k))
	must(t, c.Receive(riakpb.CodePingResponse, nil))
	must(t, c.Receive(riakpb.CodePutResponse, nil))
	c.receivesError("Unknown message code")
	must(t, c.Receive(riakpb.CodeDeleteResponse, nil))
}

func TestAFrameOverItsLimitIsRefusedBeforeItArrives(t *testing.T) {
	c := oneNode(t)
	for code, size := range map[riakpb.Code]int{riakpb.CodeGetRequest: 1<<20 + 1, riakpb.CodePutRequest: 3 << 20} {
		c.write(header(code, size))
		c.receivesError("the message has")
		c.write(make([]byte, size))
		c.do(ping, ``)
	}
}

func TestAMessageThatWouldSwellIsRefused(t *testing.T) {
	c := oneNode(t)
	const emptyAddOp = "\x22\x00"
	op := []byte("\x2a\x82\x9f\x49" + strings.Repeat(emptyAddOp, 600_001)) // field 5, and its length
	c.write(header(riakpb.CodeUpdateRequest, len(op)), op)
	c.receivesError("the message has more than 600000 fields")
	deep := strings.Repeat(`map{updates{field{name:"" type:MAP} `, 60) + strings.Repeat(`}}`, 60)
	c.isRefused(update, k+`type:"map" op{`+deep+`}`, "the message is nested")
}

func TestAnotherProtocolEndsTheConnection(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, rig.Config{Nodes: 1})
	for sent, want := range map[string]string{"POST / HTTP/1.1\r\n": "a frame claims", "\x16\x03\x01\x02\x00": "a frame claims", "\x00\x00\x00\x00": "a frame has the length 0"} {
		c := connect(t, cluster)
		c.write([]byte(sent), frame(t, ping, ``))
		c.receivesError(want)
		c.isClosed()
	}
}

func TestRequestsShareTheServicesAdmission(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t, rig.Config{Nodes: 1})
	c := connect(t, cluster)
	r, err := cluster.Machine(0).Node().Service().Admit(t.Context(), service.Trusted, service.Data)
	must(t, err)
	must(t, r.Hold(service.MaxBytesInFlight))
	c.isRefused(put, putOf(maxValueBytes), "overload")
	c.do(put, putOf(1))
	r.Release()
	c.do(put, putOf(maxValueBytes))
}

func TestSlowClientsAreCutOffAndIdleOnesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 1, Simulated: true})
		idle, sender, receiver := connect(t, cluster), connect(t, cluster), connect(t, cluster)
		for range 4 {
			idle.do(put, `type:"multi" `+putOf(maxValueBytes))
		}
		receiver.write(frame(t, get, k+`type:"multi"`))
		began := time.Now()
		sender.write(header(riakpb.CodePutRequest, 100), []byte("slow"))
		sender.receivesError("the frame did not arrive within 2m")
		sender.isClosed()
		if took := time.Since(began); took.Round(time.Second) != 2*time.Minute {
			t.Errorf("the sender was cut off after %v", took)
		}
		time.Sleep(time.Minute)
		if err := receiver.Receive(riakpb.CodeGetResponse, new(riakpb.GetResponse)); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a client that did not read for three minutes got %v", err)
		}
		idle.do(ping, ``)
	})
}

// complaints takes what a node logs as an error, which is how a panic shows.
type complaints chan string

func (c complaints) Write(line []byte) (int, error) {
	select {
	case c <- string(line):
	default:
	}
	return len(line), nil
}

func FuzzAnyBytesGetWholeFramesInAnswer(f *testing.F) {
	for _, r := range refusals {
		f.Add(frame(f, r.exchange, r.text))
	}
	f.Add(append(frame(f, put, k+`content{value:"v" indexes{key:"a_bin" value:"t"}} return_body:true`), frame(f, listKeys, `bucket:"b"`)...))
	f.Add(frame(f, update, k+`type:"map" return_body:true op{map{updates{field{name:"m" type:MAP} map{updates{field{name:"s" type:SET} set{adds:"a"}}}}}}`))
	logged := make(complaints, 1)
	cluster := newCluster(f, rig.Config{Nodes: 1, Settings: func(_ int, s *node.Settings) {
		s.Logger = slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelError}))
	}})
	f.Fuzz(func(t *testing.T, sent []byte) {
		conn, err := net.Dial("tcp", cluster.Machine(0).PBAddr)
		must(t, err)
		socket := conn.(*net.TCPConn)
		defer func() { _ = socket.Close() }()
		must(t, socket.SetDeadline(time.Now().Add(rig.Patience)))
		must(t, socket.SetLinger(0)) // or the ports would run out
		// The node may hang up first, which resets a connection that has bytes unread.
		_, _ = socket.Write(sent)
		_ = socket.CloseWrite()
		for answers := bufio.NewReader(socket); err == nil; {
			_, _, err = riakpb.ReadFrame(answers, math.MaxInt32)
		}
		if broken, ok := errors.AsType[*net.OpError](err); !errors.Is(err, io.EOF) && (!ok || broken.Timeout()) {
			t.Errorf("the answers end in %v", err)
		}
		if len(logged) > 0 {
			t.Error(<-logged)
		}
	})
}
