package api

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

var fullOp = Op{
	Verb: Put, Type: "t", Bucket: "b\"", Key: "\xff", TTL: 5, Context: "AA==", IdempotencyKey: "é", R: "1", W: "all", PR: "2", PW: "one",
	Content: &Content{
		Value: "\x00\xfe", MediaType: "a/b", Charset: `"c"`, Encoding: "br", Meta: map[string]Bytes{"m": "v"},
		Indexes: map[string][]Bytes{"i_bin": {"x"}}, Links: []Link{{"b", "k", "t"}}, Expires: time.Unix(9, 0).UTC(),
	},
}

func TestEveryFieldOfABatchIsSkimmed(t *testing.T) {
	for _, fields := range []reflect.Value{reflect.ValueOf(fullOp), reflect.ValueOf(*fullOp.Content)} {
		for field, value := range fields.Fields() {
			if value.IsZero() {
				t.Errorf("fullOp lacks %s", field.Name)
			}
		}
	}
	want := []Op{fullOp, {Verb: Get}}
	compact, _ := json.Marshal(Batch{want})
	indented, _ := json.MarshalIndent(Batch{want}, " ", "\t")
	for _, data := range [][]byte{compact, indented} {
		if ops, ok := SkimBatch(data); !ok || !reflect.DeepEqual(ops, want) {
			t.Errorf("%s gave %+v, %v", data, ops, ok)
		}
	}
}

func TestSkimmingStopsAtTheLimit(t *testing.T) {
	for extra, want := range []bool{true, false} {
		if _, ok := SkimBatch([]byte(`{"ops":[{}` + strings.Repeat(",{}", MaxBatchOps-1+extra) + "]}")); ok != want {
			t.Errorf("with %d operations: %v", MaxBatchOps+extra, ok)
		}
	}
}

func FuzzSkimmingAgreesWithEncodingJSON(f *testing.F) {
	full, _ := json.Marshal(fullOp)
	for _, ops := range []string{
		string(full), "", "{},", ",{}", "{}{}", "null", `{"op":"get",}`, `{"op":"get" "key":"k"}`, `{"OP":"get"}`, `{"o\u0070":"get"}`,
		`{"key":"a","key":null}`, `{"op":"a","op":null}`, `{"key":"\"}`, "{\"key\":\"\n\"}", "{\"op\":\"\xff\"}", `{"r":2x}`, `{"ttl":1 2}`,
		`{"content":{"value":"v"},"content":{"charset":"c"}}`, `{"content":null}`, `{"content":{"x":1}}`, `{"key":{"base64":"/w=="}}]}{`,
		"{\"key\":{\"base64\":\"/w\n==\"}}", `{"key":{"base64":"\/w=="}}`, `{"key":{"base64":"/w"}}`, `{"key":{"base64":""}}`,
	} {
		f.Add([]byte(`{"ops":[` + ops + `]}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ops, ok := SkimBatch(data)
		if !ok {
			return
		}
		var want Batch
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&want); err != nil || !json.Valid(data) || !reflect.DeepEqual(ops, want.Ops) {
			t.Fatalf("%q was skimmed as %+v, but is %+v, %v", data, ops, want.Ops, err)
		}
	})
}

func FuzzPlainBytesAreReadLikeAnyOthers(f *testing.F) {
	for _, seed := range []string{`"é"`, `"a" `, `"a"b`, `"\n"`, "\"\xff\"", `{ "base64" : "/w==" }`, `{"base64":"/x=="}`, "{\"base64\":\"AAAA\r\n\r\n\"}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want Bytes
		data = bytes.TrimSpace(data) // as a decoder would
		if err, wantErr := got.UnmarshalJSON(data), want.decode(data); got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("%q gave %q, %v, and not %q, %v", data, got, err, want, wantErr)
		}
	})
}
