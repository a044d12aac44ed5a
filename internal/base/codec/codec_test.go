package codec

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
)

type sample struct {
	Number int64
	Bytes  []byte
	Names  map[string]string
	More   []sample
}

var filled = sample{-1 << 40, bytes.Repeat([]byte{7}, 300), map[string]string{"a": "b"}, make([]sample, 20)}

func TestADecodedValueSharesNoMemoryWithItsInput(t *testing.T) {
	data := Append([]byte("prefix"), filled)
	var got sample
	err := Decode(bytes.TrimPrefix(data, []byte("prefix")), &got)
	if clear(data); err != nil || !reflect.DeepEqual(got, filled) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestFieldsOfALaterVersionAreSkipped(t *testing.T) {
	var earlier struct{ Number int64 }
	if err := Decode(Append(nil, filled), &earlier); err != nil || earlier.Number != filled.Number {
		t.Fatalf("got %+v, %v", earlier, err)
	}
}

func TestInputThatWouldExhaustTheDecoderIsRefused(t *testing.T) {
	for data, want := range map[string]error{
		"":                     errTruncated,
		"\xdd\xff\xff\xff\xff": errTruncated, // four billion elements
		"\xdf\xff\xff\xff\xff": errTruncated, // as many pairs
		"\xc6\xff\xff\xff\xff": errTruncated, // as many bytes
		"\xc5\x01":             errTruncated,
		"\x80\x00":             errTrailing,
		"\xd4\x00\x00":         errCode, // an extension

		strings.Repeat("\x91", maxDepth) + "\x00": errTooDeep,
	} {
		if err := Decode([]byte(data), new(sample)); !errors.Is(err, want) {
			t.Errorf("%q: got %v; want %v", data, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Append(nil, filled))
	f.Add(Append(nil, sample{More: []sample{{Number: 1}}}))
	f.Add(Append(nil, map[string]float64{"Unknown": 1.5}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if Decode(data, new(sample)) == nil && check(data[:len(data)-1]) == nil {
			t.Fatalf("%x is a whole value with or without its last byte", data)
		}
	})
}
