package service

import (
	"bytes"
	"testing"

	"github.com/kvd/kvd/coordinator"
)

func FuzzContinuationsAreExactOrRefused(f *testing.F) {
	f.Add([]byte("cursor"), "prefix", uint(0), byte('B'), "AQ")
	f.Add([]byte{0}, "", uint(7), byte('\n'), "AQAAAAAA")
	f.Fuzz(func(t *testing.T, at []byte, prefix string, position uint, b byte, arbitrary string) {
		q := coordinator.Query{Bucket: "b", Prefix: prefix}
		if cursor, err := parseContinuation(arbitrary, q); err == nil && continuation(q, cursor) != arbitrary {
			t.Fatalf("%q was accepted", arbitrary)
		}
		at = append(at, 0)
		token := continuation(q, at)
		if back, err := parseContinuation(token, q); err != nil || !bytes.Equal(back, at) {
			t.Fatalf("%q came back as %q, %v", at, back, err)
		}
		position %= uint(len(token))
		for _, damaged := range []string{token[:position], token[:position] + string([]byte{b}) + token[position+1:]} {
			if _, err := parseContinuation(damaged, q); err == nil && damaged != token {
				t.Fatalf("%q passed for %q", damaged, token)
			}
		}
		if _, err := parseContinuation(token, coordinator.Query{Bucket: "c", Prefix: prefix}); err == nil {
			t.Fatalf("%q fits another bucket", token)
		}
	})
}
