package vclock

import (
	"encoding/base64"
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"
)

var key = []byte("key")

func sameContext(a, b Context) bool {
	return a.Timestamp == b.Timestamp && a.Typed == b.Typed && a.Clock.Equal(b.Clock)
}

func TestATokenIsValidOnlyWholeAndForItsKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := Context{clocks.Draw(t, "clock"), moments.Draw(t, "timestamp"), rapid.Bool().Draw(t, "typed")}
		token := c.Token(key)
		if got, err := ParseToken(token, key); err != nil || !sameContext(got, c) {
			t.Fatalf("got %v, %v; want %v", got, err, c)
		}
		if _, err := ParseToken(token, []byte("kez")); err == nil {
			t.Fatal("accepted for another key")
		}
		if _, err := ParseToken(token[:rapid.IntRange(0, len(token)-1).Draw(t, "length")], key); err == nil {
			t.Fatal("accepted when cut short")
		}
		raw, _ := base64.StdEncoding.DecodeString(token)
		bit := rapid.IntRange(0, 8*len(raw)-1).Draw(t, "bit")
		raw[bit/8] ^= 1 << (bit % 8)
		if _, err := ParseToken(base64.StdEncoding.EncodeToString(raw), key); err == nil {
			t.Fatal("accepted with a bit flipped")
		}
	})
}

func FuzzParseToken(f *testing.F) {
	token := Context{Clock{2, []Dot{{1, 5}}}, 7, false}.Token(key)
	raw, _ := base64.StdEncoding.DecodeString(token)
	f.Add([]byte(token))
	f.Add(raw[:len(raw)-checksumSize])
	f.Add([]byte("a85hYGBgzGDKBVIcypz/fgaUHjmdwZTImMfKkD3z10m+LAA="))
	f.Fuzz(func(t *testing.T, data []byte) {
		// With a checksum added, the input gets as far as the clock's parser.
		summed := binary.BigEndian.AppendUint32(data[:len(data):len(data)], checksum(key, data))
		for _, token := range []string{string(data), base64.StdEncoding.EncodeToString(summed)} {
			c, err := ParseToken(token, key)
			if err != nil {
				continue
			}
			if again, err := ParseToken(c.Token(key), key); err != nil || !sameContext(again, c) {
				t.Fatalf("%v came back as %v, %v", c, again, err)
			}
		}
	})
}
