package riakjson

import (
	"reflect"
	"strings"
	"testing"

	"github.com/kvd/kvd/object/datatype"
)

func TestOperations(t *testing.T) {
	for body, want := range map[string]datatype.Op{
		`-9223372036854775808`:                         {Kind: datatype.Counter, Increment: -1 << 63},
		`"decrement"`:                                  {Kind: datatype.Counter, Increment: -1},
		`{"decrement":5,"context":null}`:               {Kind: datatype.Counter, Increment: -5},
		`{"add":{"base64":"/w=="}}`:                    {Kind: datatype.HLL, Adds: []string{"\xff"}},
		`{"add_all":["a",""],"remove":"a"}`:            {Kind: datatype.Set, Adds: []string{"", "a"}, Removes: []string{"a"}},
		`{"remove_all":["a","b"],"add":"a"}`:           {Kind: datatype.Set, Adds: []string{"a"}, Removes: []string{"b"}},
		`{"remove":"a_b_flag"}`:                        {Kind: datatype.Map, RemoveFields: []datatype.Field{{Name: "a_b", Kind: datatype.Flag}}},
		`{"update":{"_register":{"assign":"enable"}}}`: {Kind: datatype.Map, Updates: []datatype.FieldOp{{Op: datatype.Op{Kind: datatype.Register, Register: "enable"}}}},
		`{"update":{"m_map":{"update":{"on_flag":"enable"}}}}`: {Kind: datatype.Map, Updates: []datatype.FieldOp{
			{Name: "m", Op: datatype.Op{Kind: datatype.Map, Updates: []datatype.FieldOp{{Name: "on", Op: datatype.Op{Kind: datatype.Flag, Flag: true}}}}},
		}},
	} {
		if got, _, err := ParseOp([]byte(body), want.Kind); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %+v, %v; want %+v", body, got, err, want)
		}
	}
}

func TestBadOperationsNameTheCause(t *testing.T) {
	for kind, causes := range map[datatype.Kind]map[string]string{
		datatype.Counter: {
			``: "must be an integer", `{}`: "must be an integer", `"5"`: "must be an integer", `1.5`: "64-bit", `9223372036854775808`: "64-bit",
			`{"decrement":-9223372036854775808}`: "64-bit", `{"increment":1,"decrement":1}`: "out of place", `1 2`: "follows",
		},
		datatype.Set: {
			`{"add":null}`: "must be a string", `{"add":["a"]}`: "must be a string", `{"add_all":"a"}`: "add_all", `{"add":"a","add":"b"}`: "duplicate",
			`{"add":"\ud800"}`: "surrogate", `{"add":"a"`: "EOF", `{"add_all":[` + strings.Repeat(`"",`, maxItems) + `""]}`: "too many",
		},
		datatype.GSet: {`{"remove":"a"}`: "out of place"},
		datatype.Map: {
			`{"update":{"counter":1}}`: "must end in", `{"remove":["a_hll"]}`: "must end in", `{"update":{"a_flag":true}}`: `"enable"`,
			`{"update":{"a_set":{"context":"x"}}}`: "out of place", strings.Repeat(`{"update":{"a_map":`, 1000): "nested",
		},
	} {
		for body, cause := range causes {
			if _, _, err := ParseOp([]byte(body), kind); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%.60s gives %v, want %q", body, err, cause)
			}
		}
	}
}

func FuzzValuesComeBackAsTheyWere(f *testing.F) {
	f.Add(`{"a_counter":-3,"b_set":["\"",{"base64":"/w=="}],"c_map":{"_flag":false,"é_register":"x"}}`)
	f.Fuzz(func(t *testing.T, document string) {
		if op, _, err := ParseOp([]byte(document), datatype.Map); err == nil && op.Kind != datatype.Map {
			t.Fatalf("%s is an operation on a %s", document, op.Kind)
		}
		value, err := ParseValue([]byte(document), datatype.Map)
		if err != nil {
			t.Skip()
		}
		text, _ := AppendValue(nil, value)
		if back, err := ParseValue(text, datatype.Map); err != nil || !reflect.DeepEqual(back, value) {
			t.Fatalf("%+v became %s, and then %+v, %v", value, text, back, err)
		}
	})
}
