// Package strict reads the text and the JSON that users write. It refuses what a
// lenient reader would quietly change or drop.
package strict

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns a transformer that drops a byte order mark, and converts to UTF-8 if the
// mark is that of UTF-16. All other bytes pass as they are, for the parser to judge.
func Text() transform.Transformer {
	return transform.Chain(new(utf16Check), unicode.BOMOverride(transform.Nop))
}

var errBrokenUTF16 = errors.New("the text is broken UTF-16: half of a character is missing")

// A utf16Check copies its input, and fails where the UTF-16 decoder would put U+FFFD.
type utf16Check struct {
	began bool
	order binary.ByteOrder // nil unless the text is UTF-16
}

func (c *utf16Check) Reset() { *c = utf16Check{} }

func (c *utf16Check) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	switch {
	case c.began:
	case len(src) < 2 && !atEOF:
		return 0, 0, transform.ErrShortSrc
	case bytes.HasPrefix(src, []byte{0xff, 0xfe}):
		c.order = binary.LittleEndian
	case bytes.HasPrefix(src, []byte{0xfe, 0xff}):
		c.order = binary.BigEndian
	}
	c.began = true
	if c.order == nil {
		return transform.Nop.Transform(dst, src, atEOF)
	}
	for read < len(src) {
		rest, size := src[read:], 2
		if len(rest) >= 2 && utf16.IsSurrogate(c.unit(rest)) {
			size = 4
		}
		switch {
		case len(rest) < size && !atEOF:
			return read, read, transform.ErrShortSrc
		case len(rest) < size || size == 4 && utf16.DecodeRune(c.unit(rest), c.unit(rest[2:])) == utf8.RuneError:
			return read, read, errBrokenUTF16
		case len(dst) < read+size:
			return read, read, transform.ErrShortDst
		}
		read += copy(dst[read:], rest[:size])
	}
	return read, read, nil
}

func (c *utf16Check) unit(b []byte) rune { return rune(c.order.Uint16(b)) }
