package service

import (
	"bytes"
	"fmt"
	"math/big"
	"testing"

	"github.com/kvd/kvd/object"
)

func TestBase62IsTheIDAsANumber(t *testing.T) {
	ids := []object.RequestID{{}, {15: 61}, {15: 62}, {7: 1}, object.RequestID(bytes.Repeat([]byte{0xff}, 16))}
	for range 100 {
		ids = append(ids, NewID())
	}
	for _, id := range ids {
		if got, want := base62(id), fmt.Sprintf("%022s", new(big.Int).SetBytes(id[:]).Text(62)); got != want {
			t.Errorf("%v is %s, not %s", id, got, want)
		}
	}
}
