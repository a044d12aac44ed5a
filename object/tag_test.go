package object

import (
	"bytes"
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestBase62IsTheIDAsANumber(t *testing.T) {
	ids := []RequestID{{}, {15: 61}, {15: 62}, {7: 1}, RequestID(bytes.Repeat([]byte{0xff}, 16))}
	random := rand.NewChaCha8([32]byte{1})
	for range 100 {
		var id RequestID
		_, _ = random.Read(id[:]) // it never fails
		ids = append(ids, id)
	}
	for _, id := range ids {
		if got, want := id.Base62(), fmt.Sprintf("%022s", new(big.Int).SetBytes(id[:]).Text(62)); got != want {
			t.Errorf("%v is %s, not %s", id, got, want)
		}
	}
}
