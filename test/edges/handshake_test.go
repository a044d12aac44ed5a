package edges

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/kvd/kvd/internal/cluster/transport"
)

// said returns the bytes with which a dialer introduces itself.
func said(t testing.TB, hello transport.Hello) []byte {
	dialer, listener := net.Pipe()
	defer func() { _ = listener.Close() }()
	go func() { _ = hello.Introduce(dialer, "the listener") }() // no answer comes
	var opening bytes.Buffer
	if heard, err := transport.ReadHello(io.TeeReader(listener, &opening)); err != nil || heard != hello {
		t.Fatalf("%+v is heard as %+v, %v", hello, heard, err)
	}
	return opening.Bytes()
}

func FuzzAHandshakeEndsWithItsFrame(f *testing.F) {
	const magicBytes = len("kvd\r\n")
	opening := said(f, transport.Hello{MinVersion: 1, MaxVersion: 2, Purpose: 1, Lane: transport.Background, To: 5,
		Process: transport.Process{Cluster: 3, ID: 4, Addr: "127.0.0.1:1"}})
	f.Add(opening)
	f.Add(transport.AppendFrame(bytes.Clone(opening), []byte("the first message")))
	f.Add(opening[:len(opening)-1])
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		unread := bytes.NewReader(stream)
		hello, err := transport.ReadHello(unread)
		if err != nil {
			return
		}
		// What follows belongs to another reader.
		if _, rest, whole := transport.CutFrame(stream[magicBytes:]); !whole || len(rest) != unread.Len() {
			t.Fatalf("%d bytes are left unread, and %d follow the frame", unread.Len(), len(rest))
		}
		// Writing out the fields that were left out could take a long address past the limit.
		if len(hello.Addr)+len(hello.ToName) < 1<<10 {
			said(t, hello)
		}
	})
}
