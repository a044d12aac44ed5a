package codec

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
	"pgregory.net/rapid"
)

// plain is what the library makes of a listed.
type plain struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // the library reads the tag
	Numbers  []int64
	Text     string
	Bytes    []byte
	Flag     bool
}

type listed plain

func (v *listed) Code(c *Coder) {
	c.Struct(4, func() {
		List(c, &v.Numbers, Int)
		c.String(&v.Text)
		c.Bytes(&v.Bytes)
		c.Bool(&v.Flag)
	})
}

func same(a, b plain) bool {
	return slices.Equal(a.Numbers, b.Numbers) && a.Text == b.Text && bytes.Equal(a.Bytes, b.Bytes) && a.Flag == b.Flag
}

func TestACoderAndTheLibraryReadEachOther(t *testing.T) {
	size := rapid.SampledFrom([]int{0, 1, 15, 16, 31, 32, 255, 256, 65535, 65536})
	rapid.Check(t, func(t *rapid.T) {
		v := plain{
			Numbers: append(make([]int64, size.Draw(t, "zeros")), rapid.SliceOf(rapid.Int64()).Draw(t, "numbers")...),
			Text:    strings.Repeat("t", size.Draw(t, "text")),
			Bytes:   bytes.Repeat([]byte{7}, size.Draw(t, "bytes")),
			Flag:    rapid.Bool().Draw(t, "flag"),
		}
		var theirs, ours plain
		encoded := Append(nil, (*listed)(&v))
		if err := msgpack.Unmarshal(encoded, &theirs); err != nil || !same(theirs, v) {
			t.Fatalf("the library misreads it: %v", err)
		}
		if err := Decode(Append(nil, v), (*listed)(&ours)); err != nil || !same(ours, v) {
			t.Fatalf("the coder misreads it: %v", err)
		}
		if Decode(encoded[:rapid.IntRange(0, len(encoded)-1).Draw(t, "cut")], new(listed)) == nil {
			t.Fatal("a part was taken for the whole")
		}
	})
}

func TestAFalseLengthClaimsLittleMemory(t *testing.T) {
	var v listed
	err := Decode(append([]byte("\x94\xdc\xff\xff"), bytes.Repeat([]byte{0xc0}, 0xffff)...), &v)
	if err == nil || cap(v.Numbers) > trustedLength {
		t.Fatalf("room for %d elements, %v", cap(v.Numbers), err)
	}
}

func FuzzCoder(f *testing.F) {
	f.Add(Append(nil, &listed{Numbers: []int64{-1, 300}, Text: "t", Bytes: []byte("b")}))
	f.Add([]byte("\x94\xdd\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second listed
		if Decode(data, &first) != nil {
			return
		}
		if err := Decode(Append(nil, &first), &second); err != nil || !same(plain(first), plain(second)) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
