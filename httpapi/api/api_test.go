package api

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzBytesSurviveJSON(f *testing.F) {
	for _, seed := range []string{"", "plain", "\x00<\"\\", "\xff", "é😀\ufffd", `\ud800` + "\ufffd", "\xed\xa0\x80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		data, err := json.Marshal(Bytes(text))
		if err != nil {
			t.Fatal(err)
		}
		var back Bytes
		if err := json.Unmarshal(data, &back); err != nil || string(back) != text {
			t.Fatalf("%q became %s and then %q, %v", text, data, back, err)
		}
		if readable := data[0] == '"'; len(text) <= alwaysReadableBytes && readable != utf8.ValidString(text) {
			t.Fatalf("%q became %s", text, data)
		}
	})
}

func TestLongTextIsNoBiggerThanItsBase64(t *testing.T) {
	for _, unit := range []string{"\x00", "<", `"`, "\u2028", "abcdefg\n"} {
		text := strings.Repeat(unit, alwaysReadableBytes+1)
		data, err := json.Marshal(Bytes(text))
		if err != nil || len(data) > len(text)*4/3+16 {
			t.Errorf("%d bytes of %q became %d, %v", len(text), unit, len(data), err)
		}
		if readable := data[0] == '"'; readable != (unit[0] == 'a') {
			t.Errorf("a run of %q starts as %.12s", unit, data)
		}
	}
}

func TestBytesThatWouldBeAlteredAreRefused(t *testing.T) {
	for _, data := range []string{
		"\"\xff\"", `"\ud800"`, `"\uDC00\uD800"`, `"\\\ud800x"`, `7`, `[]`, `{}`, `{"base64":null}`, `{"base64":"*"}`, `{"base64":"","hex":""}`,
	} {
		var b Bytes
		if err := json.Unmarshal([]byte(data), &b); err == nil {
			t.Errorf("%q was taken for %q", data, b)
		}
	}
	var b Bytes
	if err := json.Unmarshal([]byte(`"\ud83d\uDE00\ufffd"`), &b); err != nil || b != "😀\ufffd" {
		t.Errorf("a surrogate pair beside U+FFFD gave %q, %v", b, err)
	}
}

func TestTTLsAndQuorumsTakeNumbersAndWords(t *testing.T) {
	for data, want := range map[string]Op{
		`{"ttl":60,"r":2,"w":"all"}`: {TTL: 60, R: "2", W: "all"},
		`{"ttl":"never"}`:            {TTL: Never},
		`{"ttl":null,"r":null}`:      {},
	} {
		var op, again Op
		if err := json.Unmarshal([]byte(data), &op); err != nil || op != want {
			t.Errorf("%s gave %+v, %v", data, op, err)
		}
		if encoded, _ := json.Marshal(op); json.Unmarshal(encoded, &again) != nil || again != want {
			t.Errorf("%s came back from %s as %+v", data, encoded, again)
		}
	}
	for _, data := range []string{`{"ttl":0}`, `{"ttl":-1}`, `{"ttl":1.5}`, `{"ttl":"1h"}`, `{"ttl":1e30}`, `{"r":true}`} {
		if json.Unmarshal([]byte(data), new(Op)) == nil {
			t.Errorf("%s was accepted", data)
		}
	}
}
