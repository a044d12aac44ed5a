// Package compat tests, byte by byte, what Riak's Python client and riak-js rely
// on. The folder riakjs runs the latter's own tests.
package compat

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"
	"testing"

	"github.com/kvd/kvd/test/internal/stage"
)

// A wire speaks HTTP to a simulated node with no library in between to tidy up.
type wire struct {
	t     *testing.T
	stage *stage.Stage
	// usual holds the headers that the client sends with everything.
	usual []string
}

// siblings is the stage's bucket, which keeps them.
const siblings = "stage"

func run(t *testing.T, usual []string, script func(*testing.T, wire)) {
	t.Helper()
	stage.Run(t, stage.Config{Nodes: 3}, func(t *testing.T, s *stage.Stage) { script(t, wire{t, s, usual}) })
}

type reply struct {
	header textproto.MIMEHeader
	body   string
	// chunks is nil unless the body came in chunks.
	chunks []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// do sends a line like "PUT /path" with headers like "Name: value", and checks the status.
func (w wire) do(status int, line, body string, headers ...string) reply {
	w.t.Helper()
	addr := w.stage.Machine(0).HTTPAddr
	conn := must(w.stage.HTTP.Transport.(*http.Transport).DialContext(w.t.Context(), "tcp", addr))
	defer func() { _ = conn.Close() }()
	lines := append([]string{line + " HTTP/1.1", "host: " + addr, "connection: close", fmt.Sprint("content-length: ", len(body))}, w.usual...)
	must(io.WriteString(conn, strings.Join(append(lines, headers...), "\r\n")+"\r\n\r\n"+body))

	in := textproto.NewReader(bufio.NewReader(conn))
	got := must(in.ReadLine())
	r := reply{header: must(in.ReadMIMEHeader())}
	if r.header.Get("Transfer-Encoding") == "chunked" {
		r.chunks = readChunks(in)
		r.body = strings.Join(r.chunks, "")
	} else {
		r.body = string(must(io.ReadAll(in.R)))
	}
	if !strings.HasPrefix(got, fmt.Sprint("HTTP/1.1 ", status)) {
		w.t.Fatalf("%s: %s %.200q, want %d", line, got, r.body, status)
	}
	return r
}

func readChunks(in *textproto.Reader) (chunks []string) {
	for {
		size := must(strconv.ParseInt(must(in.ReadLine()), 16, 32))
		if size == 0 {
			return chunks
		}
		chunk := make([]byte, size+int64(len("\r\n")))
		must(io.ReadFull(in.R, chunk))
		chunks = append(chunks, string(chunk[:size]))
	}
}

const (
	asText = "content-type: text/plain"
	asJSON = "content-type: application/json"
)

func (w wire) get(path string, headers ...string) reply {
	w.t.Helper()
	return w.do(200, "GET "+path, "", headers...)
}

func (w wire) put(path, value string, headers ...string) {
	w.t.Helper()
	w.do(204, "PUT "+path, value, append(headers, asText)...)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%.200q: %v", text, err)
	}
	return value
}
