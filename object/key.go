package object

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/kvd/kvd/ring"
)

// Limits on names, in bytes.
const (
	MaxKeyBytes    = 4 << 10
	MaxBucketBytes = 255 // also for the name of a type
)

// A Key names an object. Its parts are arbitrary bytes; the default type is "".
type Key struct {
	Type   string
	Bucket string
	Name   string
}

// Validate checks the key against the limits. The other methods assume that it passed.
func (k Key) Validate() error {
	switch {
	case len(k.Type) > MaxBucketBytes:
		return fmt.Errorf("the type name has %d bytes; the limit is %d", len(k.Type), MaxBucketBytes)
	case len(k.Bucket) > MaxBucketBytes:
		return fmt.Errorf("the bucket name has %d bytes; the limit is %d", len(k.Bucket), MaxBucketBytes)
	case len(k.Name) > MaxKeyBytes:
		return fmt.Errorf("the key has %d bytes; the limit is %d", len(k.Name), MaxKeyBytes)
	case k.Bucket == "" || k.Name == "":
		return errors.New("neither the bucket name nor the key may be empty")
	}
	return nil
}

// Bytes returns the key's stored form. Keys of one bucket share a prefix and sort by name.
func (k Key) Bytes() []byte {
	return k.append(make([]byte, 0, 2+len(k.Type)+len(k.Bucket)+len(k.Name)))
}

func (k Key) append(b []byte) []byte {
	b = append(append(b, byte(len(k.Type))), k.Type...)
	b = append(append(b, byte(len(k.Bucket))), k.Bucket...)
	return append(b, k.Name...)
}

// ParseKey reverses Bytes.
func ParseKey(b []byte) (Key, error) {
	k, err := SplitKey(b)
	return k, cmp.Or(err, k.Validate())
}

// SplitKey is ParseKey without the limits: the name is all that follows the bucket.
func SplitKey(b []byte) (Key, error) {
	var k Key
	for _, part := range []*string{&k.Type, &k.Bucket} {
		if len(b) == 0 || len(b) <= int(b[0]) {
			return Key{}, errors.New("malformed stored key")
		}
		end := 1 + int(b[0])
		*part, b = string(b[1:end]), b[end:]
	}
	k.Name = string(b)
	return k, nil
}

// Scope returns the key's bucket.
func (k Key) Scope() ring.Scope { return ring.Scope{Type: k.Type, Bucket: k.Bucket} }

// Hash returns the key's position on the ring. Stored data depends on it.
func (k Key) Hash() uint64 { return xxhash.Sum64(k.append(make([]byte, 0, 128))) }

// String returns the key with its parts quoted, safe for a log or a terminal.
func (k Key) String() string {
	if k.Type == "" {
		return fmt.Sprintf("%q/%q", k.Bucket, k.Name)
	}
	return fmt.Sprintf("%q/%q/%q", k.Type, k.Bucket, k.Name)
}
