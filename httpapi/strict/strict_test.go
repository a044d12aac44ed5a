package strict

import (
	"encoding/binary"
	stdjson "encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"

	"golang.org/x/text/transform"
	"pgregory.net/rapid"

	"github.com/kvd/kvd/httpapi/api"
)

func TestWhatWouldBeMisreadIsRefused(t *testing.T) {
	for document, phrase := range map[string]string{
		`null`:                                    "not null",
		`[]`:                                      "not a JSON array",
		`{} {}`:                                   "after top-level value",
		"{\n\"op\":\"get\",\n\"op\":\"delete\"}":  `line 3: the field "op" is given twice`,
		`{"key":"a","KEY":"b"}`:                   "given twice",
		`{"key":"a","k\u0065y":"b"}`:              "given twice",
		`{"key":{"base64":"","base64":"AA=="}}`:   "given twice",
		`{"key":{"base64":null}}`:                 "must be a string",
		`{"idempotencykey":"i"}`:                  "unknown field",
		`{"context":"\udc00"}`:                    "not valid Unicode",
		"{\"op\":\"\xff\"}":                       "not valid Unicode",
		`{"content":{"value":null}}`:              `"value" is null`,
		`{"content":{"value":"","Value":"v"}}`:    "given twice",
		`{"content":{"meta":{"city":null}}}`:      `"city" is null`,
		`{"content":{"meta":{"a":"","A":""}}}`:    "given twice",
		`{"content":{"indexes":{"a":[],"A":[]}}}`: "given twice",
		`{"content":{"links":[null]}}`:            "a link needs",
		"\xff\xfe{\x00\x00\xd8}\x00":              "broken UTF-16",
		"\xfe\xff\x00{\x00}\x00":                  "broken UTF-16",
	} {
		if err := Document([]byte(document), new(api.Op)); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q gives %v, want %q", document, err, phrase)
		}
	}
}

func TestWhatTheClientWritesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := func() api.Bytes {
			raw := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
			return api.Bytes("x" + rapid.OneOf(rapid.String(), raw).Draw(t, "bytes"))
		}
		want := api.Op{Verb: api.Put, Bucket: b(), Key: b(), TTL: api.Never, R: "2", Content: &api.Content{
			Value: b(), MediaType: b(), Meta: map[string]api.Bytes{"m": b()}, Indexes: map[string][]api.Bytes{"i_bin": {b()}},
			Links: []api.Link{{Bucket: b(), Key: b(), Tag: b()}}, Expires: time.Unix(9, 1).UTC(),
		}}
		data, _ := stdjson.Marshal(want)
		var got api.Op
		if err := Document(data, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s gives %+v, %v", data, got, err)
		}
	})
}

func TestUTF16IsReadExactlyOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		units := rapid.SliceOfN(rapid.SampledFrom([]uint16{'a', 0xfffd, 0xd83d, 0xde00}), 1, 6).Draw(t, "units")
		order := rapid.SampledFrom([]binary.ByteOrder{binary.LittleEndian, binary.BigEndian}).Draw(t, "order")
		data, _ := binary.Append(nil, order, append([]uint16{0xfeff}, units...))
		got, err := io.ReadAll(transform.NewReader(iotest.OneByteReader(strings.NewReader(string(data))), Text()))
		want := utf16.Decode(units)
		if whole := slices.Equal(utf16.Encode(want), units); whole != (err == nil) || whole && string(got) != string(want) {
			t.Fatalf("%x gives %q, %v", units, got, err)
		}
	})
}
