package riakpb

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestFramesHaveRiaksBytes(t *testing.T) {
	get := &GetRequest{Bucket: []byte("b"), Key: []byte("k"), R: new(QuorumAll)}
	var sent bytes.Buffer
	w := bufio.NewWriter(&sent)
	if err := errors.Join(WriteFrame(w, CodePingRequest, nil), WriteFrame(w, CodeGetRequest, get), w.Flush()); err != nil {
		t.Fatal(err)
	}
	if want := "\x00\x00\x00\x01\x01" + "\x00\x00\x00\x0d\x09" + "\x0a\x01b\x12\x01k\x18\xfc\xff\xff\xff\x0f"; sent.String() != want {
		t.Fatalf("sent %q, want %q", sent.String(), want)
	}

	r := bufio.NewReader(&sent)
	if code, message, err := ReadFrame(r, 12); code != CodePingRequest || len(message) != 0 || err != nil {
		t.Errorf("the first frame is %d, %q, %v", code, message, err)
	}
	code, message, err := ReadFrame(r, 12)
	got := new(GetRequest)
	if err := errors.Join(err, proto.Unmarshal(message, got)); err != nil || code != CodeGetRequest || !proto.Equal(got, get) {
		t.Errorf("the second frame is %d, %v, %v", code, got, err)
	}
	if _, _, err := ReadFrame(r, 12); !errors.Is(err, io.EOF) {
		t.Errorf("after the last frame: %v", err)
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for frame, want := range map[string]string{
		"\x00\x00":                "unexpected EOF",
		"\x00\x00\x00\x01":        "unexpected EOF",
		"\x00\x00\x00\x03\x09":    "unexpected EOF",
		"\x00\x00\x00\x00":        "length 0",
		"\xff\xff\xff\xff\x09abc": "has 4294967294 bytes; the limit is 100",
	} {
		if _, _, err := ReadFrame(bufio.NewReader(strings.NewReader(frame)), 100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", frame, err, want)
		}
	}
}

func TestQuorumsHaveRiaksNumbers(t *testing.T) {
	for text, number := range map[string]uint32{"one": 4294967294, "quorum": 4294967293, "all": 4294967292, "default": 4294967291, "2": 2} {
		if parsed, err := ParseQuorum(text); parsed != number || err != nil || FormatQuorum(number) != text {
			t.Errorf("%s is %d, %v; %d is %s", text, parsed, err, number, FormatQuorum(number))
		}
	}
}
