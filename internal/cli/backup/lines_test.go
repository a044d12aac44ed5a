package backup

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/exact"
	"github.com/kvd/kvd/object"
)

func TestExportAndImport(t *testing.T) {
	ctx, s := t.Context(), newSite(t, 1, 3)
	plain, multi, brief := s.fill()
	export := func(b client.Bucket) string {
		var file strings.Builder
		job, _ := s.job()
		must(t, job.Export(ctx, b, &file))
		return file.String()
	}
	load := func(b client.Bucket, file string) (Counts, string, error) {
		job, notes := s.job()
		err := job.Import(ctx, b, strings.NewReader(file), testLimits)
		return job.Counts(), notes.String(), err
	}

	t.Run("a bucket comes back whole, and text is readable", func(t *testing.T) {
		for _, b := range []client.Bucket{plain, multi, brief} {
			twin := client.Bucket{Type: multi.Type, Name: "copy of " + b.Name}
			for _, want := range []Counts{{Keys: 2, Written: 2}, {Keys: 2, Unchanged: 2}} {
				counts, _, err := load(twin, export(b))
				must(t, err)
				wantEqual(t, counts, want)
			}
			originals := s.holds(b)
			for key, values := range s.holds(twin) {
				wantEqual(t, values, originals[b.Key(key.Name)])
			}
		}
		first, _, _ := strings.Cut(export(multi), "\n")
		wantEqual(t, first, `{"key":"one","value":"<é>\n","content_type":"text/plain"}`)
	})

	t.Run("a file as people write it matches what it has made", func(t *testing.T) {
		b := client.Bucket{Name: "typed"}
		const file = `{"key":"k","value":"v","content_type":"Text/CSV;header=present","meta":{"By":"ada"},"indexes":{"N_int":[10,"+9","010"],"t_bin":"x"}}`
		for _, want := range []Counts{{Keys: 1, Written: 1}, {Keys: 1, Unchanged: 1}} {
			counts, _, err := load(b, file)
			must(t, err)
			wantEqual(t, counts, want)
		}
		wantEqual(t, export(b), `{"key":"k","value":"v","content_type":"text/csv;header=present","meta":{"by":"ada"},"indexes":{"n_int":["9","10"],"t_bin":["x"]}}`+"\n")
	})

	t.Run("the last line for a key counts", func(t *testing.T) {
		b := client.Bucket{Type: multi.Type, Name: "repeated"}
		_, _, err := load(b, `{"key":"k","value":"1"}`+"\n"+`{"key":"k","value":"2"}`)
		must(t, err)
		wantEqual(t, s.holds(b), map[client.Key][]client.Value{b.Key("k"): {text("2")}})
	})

	t.Run("an expired last line leaves its key alone", func(t *testing.T) {
		b := client.Bucket{Name: "expired"}
		s.add(b.Key("k"), text("live"))
		counts, _, err := load(b, `{"key":"k","value":"1"}`+"\n"+`{"key":"k","value":"2","expires":"2001-01-01T00:00:00Z"}`)
		must(t, err)
		wantEqual(t, counts, Counts{Keys: 2, Expired: 2})
		wantEqual(t, s.holds(b), map[client.Key][]client.Value{b.Key("k"): {text("live")}})
	})

	t.Run("a bad line is named, and nothing is written", func(t *testing.T) {
		b := client.Bucket{Name: "untouched"}
		for line, phrase := range map[string]string{
			`key,value`:                 "one whole JSON object",
			`[{"key":"k","value":"v"}]`: "one whole JSON object",
			`{`:                         "one whole JSON object",
			`{"key":"k","value":"v"},`:  `',' after`,
			`{"key":"k","value":'v'}`:   "invalid character",
			`{"key":"k","value":"v","meta":{"city":null}}`:                                    `"city" is null`,
			`{"key":"k","value":"v","meta":{"a":"1","A":"2"}}`:                                "given twice",
			`{"key":"k","value":"v","indexes":{"a_bin":"1","A_bin":"2"}}`:                     "given twice",
			`{"key":"k","value":"v","value":"w"}`:                                             `"value" is given twice`,
			`{"key":"k","value":"v","Key":"l"}`:                                               `"Key" is given twice`,
			`{"key":"k","value":"v","content_type":"a/b; c=\ud800"}`:                          "not valid Unicode",
			`{"key":"k","value":"v","links":[{"bucket":"b","key":"k","tag":"t","type":"x"}]}`: "unknown field",
			`{"value":"v"}`:                                           `no "key"`,
			`{"key":"","value":"v"}`:                                  "may be empty",
			`{"key":"k","value":null}`:                                `"value" is missing`,
			`{"key":"k","valeu":"v"}`:                                 `unknown field "valeu"`,
			`{"key":"k","value":{"a":"b"}}`:                           "must be a string",
			"{\"key\":\"k\",\"value\":\"\xe9\"}":                      "not valid Unicode",
			`{"key":"k","value":"v","meta":[]}`:                       `meta" cannot be a JSON array`,
			`{"key":"k","value":"v","expires":"1/2/2030"}`:            "must look like 2030-",
			`{"key":"k","value":"v","expires":1893456000}`:            "must look like 2030-",
			`{"key":"k","value":"v","expires":"2030-01-02 15:04:05"}`: "with a zone",
			`{"key":"k","value":"v","indexes":{"n_int":[1,null]}}`:    "term is null",
			`{"key":"k","value":"v","indexes":{"n_int":1.5}}`:         "decimal integers",
			`{"key":"k","value":"v","siblings":[{"value":"w"}]}`:      "must be in there",
			`{"key":"k","siblings":[{"value":"v"},{"value":"w"}]}`:    "allow_mult=true",
			`{"key":"k","value":"` + strings.Repeat("x", 1025) + `"}`: "--max-value-bytes is 1024",
		} {
			_, notes, err := load(b, `{"key":"good","value":"v"}`+"\r\n\r\n"+line+"\n")
			wantError(t, err, "1 of 2 lines cannot be imported")
			if !strings.HasPrefix(notes, "line 3: ") || !strings.Contains(notes, phrase) {
				t.Errorf("for %.60s it says %q, want line 3 and %q", line, notes, phrase)
			}
		}
		wantEqual(t, len(s.holds(b)), 0)
	})

	t.Run("the check agrees with a node at every limit", func(t *testing.T) {
		for name, v := range edgeValues() {
			o := objectOf("k", v)
			stored := s.Put(ctx, o.Key, v)
			admitted := rules{Limits: testLimits, siblings: false}.admit(o)
			if (admitted == nil) != (stored == nil) || (stored == nil) != strings.HasPrefix(name, "good") {
				t.Errorf("%s: the check says %v, and the node %v", name, admitted, stored)
			} else if stored == nil && !exact.Same(s.holds(o.Key.Bucket)[o.Key], o.Values) {
				t.Errorf("%s: the node does not store it as the check foretells", name)
			}
		}
	})
}

func edgeValues() map[string]client.Value {
	x := func(n int) string { return strings.Repeat("x", n) }
	index := func(name string, terms ...string) client.Value {
		return client.Value{Indexes: map[string][]string{name: terms}}
	}
	rows := func(extra int) client.Value {
		var terms []string
		for i := range 64 {
			terms = append(terms, fmt.Sprintf("%02d", i))
		}
		return index(x(object.MaxIndexRowsBytes/64-len("00_bink"))+"_bin", append(terms[1:], terms[0]+x(extra))...)
	}
	meta := func(extra int) client.Value {
		return client.Value{ContentType: "a/b; charset=c", Meta: map[string]string{"m": x(object.MaxHeaderBytes - len("a/b; charset=cX-Riak-Meta-m: \r\n") + extra)}}
	}
	year := func(y int) client.Value {
		return client.Value{Expires: time.Date(y, 6, 1, 0, 0, 0, 0, time.FixedZone("", 3600))}
	}
	return map[string]client.Value{
		"good size": {Data: []byte(x(1024))}, "bad size": {Data: []byte(x(1025))},
		"good term": index("t_bin", x(object.MaxTermBytes)), "bad term": index("t_bin", x(object.MaxTermBytes+1)), "bad empty term": index("t_bin", ""),
		"good rows": rows(0), "bad rows": rows(1), "good no terms": index("t_bin"),
		"good integers": index("N_INT", "9223372036854775808", "-0", "0"), "bad integer": index("n_int", "1e3"),
		"bad suffix": index("age", "1"), "bad name": index("_bin", "1"), "bad letter": index("é_bin", "1"),
		"good metadata": meta(0), "bad metadata": meta(1),
		"bad names": {Meta: map[string]string{"A": "1", "a": "2"}}, "bad space": {Meta: map[string]string{"a b": "1"}},
		"good type": {ContentType: `A/B;Charset="X";q=1`}, "bad encoding": {Encoding: " gzip"},
		"good link": {Links: []client.Link{{Bucket: "b", Key: "k", Tag: "t"}}}, "good link without a tag": {Links: []client.Link{{Bucket: "b", Key: "k"}}},
		"bad link":  {Links: []client.Link{{Bucket: x(256), Key: "k", Tag: "t"}}},
		"good year": year(2261), "bad late year": year(2262), "bad early year": year(1970),
	}
}

func parseAll(file []byte) (objects []client.Object, err error) {
	err = readLines(bytes.NewReader(file), client.Bucket{Name: "b"}, rules{Limits: testLimits, siblings: true}, func(o client.Object, flaw error) error {
		objects = append(objects, o)
		return flaw
	})
	return objects, err
}

func TestFileIsReadHoweverItWasSaved(t *testing.T) {
	const first, second = `{"key":"é","value":"a\r\n"}`, `{"key":"k","value":{"base64":"/w=="}}`
	const file = first + "\n" + second + "\n"
	little, littleErr := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	big, bigErr := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(file)
	must(t, errors.Join(littleErr, bigErr))
	for _, saved := range []string{
		file, little, big, "\ufeff" + file, first + "\r\n" + second + "\r\n", first + "\n" + second, first + "\r" + second + "\r",
		"\n \t\r\n  " + first + " \n\n" + second + "\n\n", "\ufeff" + first + "\n\ufeff" + second,
	} {
		objects, err := parseAll([]byte(saved))
		if err != nil || len(objects) != 2 || objects[0].Key.Name != "é" || !exact.Same(objects[0].Values, []client.Value{text("a\r\n")}) ||
			!exact.Same(objects[1].Values, []client.Value{{Data: []byte{0xff}, ContentType: "application/octet-stream"}}) {
			t.Errorf("%q gives %+v, %v", saved, objects, err)
		}
	}
}

func TestATimeIsReadAsOtherProgramsWriteIt(t *testing.T) {
	moment := time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC)
	for written, want := range map[string]time.Time{
		`"2030-01-02T15:04:05Z"`:      moment,
		`"2030-01-02 15:04:05Z"`:      moment,
		`"2030-01-02 16:04:05+01:00"`: moment,
		`"2030-01-02T09:34:05-0530"`:  moment,
		`"2030-01-02 17:04:05.25+02"`: moment.Add(250 * time.Millisecond),
		`null`:                        {},
	} {
		objects, err := parseAll([]byte(`{"key":"k","value":"v","expires":` + written + `}`))
		if err != nil || !objects[0].Values[0].Expires.Equal(want) {
			t.Errorf("%s gives %+v, %v", written, objects, err)
		}
	}
}

func TestALineWhoseTwoFormsDisagreeIsRefused(t *testing.T) {
	const exact = `{"key":"k","value":"v","exact":{"content_type":"Text/Plain","meta":[{"name":"UserId","value":"7"}]}`
	parse := func(line string) (client.Object, error) {
		return parseRecord([]byte(line), client.Bucket{Name: "b"}, rules{Limits: testLimits})
	}
	for _, rest := range []string{`}`, `,"meta":{"userid":"7"},"content_type":"text/plain"}`} {
		o, err := parse(exact + rest)
		must(t, err)
		wantEqual(t, o.Values[0].ContentType, "text/plain")
		wantEqual(t, o.Values[0].Meta, map[string]string{"userid": "7"})
		wantEqual(t, o.Values[0].Exact.Meta, []client.Pair{{Name: "UserId", Value: "7"}})
	}
	for _, rest := range []string{`,"meta":{}}`, `,"meta":{"userid":"8"}}`, `,"meta":{"userid":"7","by":"ada"}}`, `,"content_type":"text/html"}`} {
		_, err := parse(exact + rest)
		wantError(t, err, "change both")
	}
	_, err := parse(`{"key":"k","value":"v","exact":{"meta":[{"name":"UserId","value":null}]}}`)
	wantError(t, err, "needs a name and a value")
}
