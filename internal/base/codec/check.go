package codec

import (
	"errors"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// maxDepth bounds the nesting of arrays and maps.
const maxDepth = 16

var (
	errTruncated = errors.New("msgpack value is cut short")
	errTooDeep   = errors.New("msgpack value is nested too deeply")
	errTrailing  = errors.New("bytes follow the msgpack value")
	errCode      = errors.New("msgpack value has a type that kvd never writes")
)

// check walks data without allocating. The library's decoder trusts lengths and
// recurses without limit, so it may only see input that has passed.
func check(data []byte) error {
	rest, err := skip(data, maxDepth)
	if err == nil && len(rest) > 0 {
		return errTrailing
	}
	return err
}

// skip returns what follows the first value in data.
func skip(data []byte, depth int) ([]byte, error) {
	if depth == 0 {
		return nil, errTooDeep
	}
	s, data, err := cutShape(data)
	if err != nil {
		return nil, err
	}
	if s.valuesPerItem == 0 {
		return data[s.length:], nil
	}
	for range s.length * s.valuesPerItem {
		data, err = skip(data, depth-1)
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// shape is what a value's first byte says about the rest of it.
type shape struct {
	length        uint64 // when the first byte fixes it
	lengthBytes   int    // when it follows the first byte
	valuesPerItem uint64 // 0 when length counts bytes, 1 for an array, 2 for a map
}

// cutShape splits off a value's code and length. At least that many bytes follow.
func cutShape(data []byte) (shape, []byte, error) {
	if len(data) == 0 {
		return shape{}, nil, errTruncated
	}
	s, ok := shapeOf(data[0])
	if !ok {
		return s, nil, errCode
	}
	data = data[1:]
	if len(data) < s.lengthBytes {
		return s, nil, errTruncated
	}
	for _, b := range data[:s.lengthBytes] {
		s.length = s.length<<8 | uint64(b)
	}
	data = data[s.lengthBytes:]
	if s.length > uint64(len(data)) {
		return s, nil, errTruncated
	}
	return s, data, nil
}

func shapeOf(code byte) (shape, bool) {
	switch {
	case msgpcode.IsFixedNum(code), code == msgpcode.Nil, code == msgpcode.True, code == msgpcode.False:
		return shape{}, true
	case msgpcode.IsFixedString(code):
		return shape{length: uint64(code & msgpcode.FixedStrMask)}, true
	case msgpcode.IsFixedArray(code):
		return shape{length: uint64(code & msgpcode.FixedArrayMask), valuesPerItem: 1}, true
	case msgpcode.IsFixedMap(code):
		return shape{length: uint64(code & msgpcode.FixedMapMask), valuesPerItem: 2}, true
	}
	switch code {
	case msgpcode.Uint8, msgpcode.Int8:
		return shape{length: 1}, true
	case msgpcode.Uint16, msgpcode.Int16:
		return shape{length: 2}, true
	case msgpcode.Uint32, msgpcode.Int32, msgpcode.Float:
		return shape{length: 4}, true
	case msgpcode.Uint64, msgpcode.Int64, msgpcode.Double:
		return shape{length: 8}, true
	case msgpcode.Str8, msgpcode.Bin8:
		return shape{lengthBytes: 1}, true
	case msgpcode.Str16, msgpcode.Bin16:
		return shape{lengthBytes: 2}, true
	case msgpcode.Str32, msgpcode.Bin32:
		return shape{lengthBytes: 4}, true
	case msgpcode.Array16:
		return shape{lengthBytes: 2, valuesPerItem: 1}, true
	case msgpcode.Array32:
		return shape{lengthBytes: 4, valuesPerItem: 1}, true
	case msgpcode.Map16:
		return shape{lengthBytes: 2, valuesPerItem: 2}, true
	case msgpcode.Map32:
		return shape{lengthBytes: 4, valuesPerItem: 2}, true
	}
	return shape{}, false
}
