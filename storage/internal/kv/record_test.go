package kv

import (
	"bytes"
	"encoding/hex"
	"testing"
)

func TestARecordBelongsToItsKey(t *testing.T) {
	record := Seal(nil, []byte("ab"), []byte("cd"))
	if _, ok := Unseal([]byte("ax"), record); ok {
		t.Error("it passed under another key")
	}
	if _, ok := Unseal([]byte("abc"), record[1:]); ok {
		t.Error("it passed with a byte moved from the value to the key")
	}
}

func TestTheRecordFormatDoesNotChange(t *testing.T) {
	if got := hex.EncodeToString(Seal(nil, []byte("key"), []byte("value"))); got != "76616c756533440e2d" {
		t.Fatalf("got %s; a new layout needs a new formatVersion", got)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte("key"), []byte("value"), uint(3))
	f.Add([]byte("k"), []byte{}, uint(0))
	f.Fuzz(func(t *testing.T, key, data []byte, bit uint) {
		if value, ok := Unseal(key, data); ok && !bytes.Equal(Seal(nil, key, value), data) {
			t.Fatal("it accepts a record that it would not write")
		}
		record := Seal(nil, key, data)
		if value, ok := Unseal(key, record); !ok || !bytes.Equal(value, data) {
			t.Fatal("a sound record does not read back")
		}
		record[bit/8%uint(len(record))] ^= 1 << (bit % 8)
		if _, ok := Unseal(key, record); ok {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}
