package client

import (
	"errors"
	"fmt"

	"github.com/kvd/kvd/internal/backend"
)

// A Bucket is a set of keys with common properties. It need not be created,
// but a type must be: see [Client.SetProps]. All names are arbitrary bytes.
type Bucket struct {
	// Type is empty for the default type.
	Type string
	Name string
}

// A Key names an object.
type Key struct {
	Bucket Bucket
	Name   string
}

// Key returns the key of that name in b.
func (b Bucket) Key(name string) Key { return Key{Bucket: b, Name: name} }

// String returns the names quoted, safe for a log or a terminal.
func (b Bucket) String() string {
	switch {
	case b.Type == "":
		return fmt.Sprintf("%q", b.Name)
	case b.Name == "":
		return fmt.Sprintf("type %q", b.Type)
	}
	return fmt.Sprintf("%q/%q", b.Type, b.Name)
}

// String returns the names quoted, safe for a log or a terminal.
func (k Key) String() string { return fmt.Sprintf("%s/%q", k.Bucket, k.Name) }

const defaultType = "default"

// To a backend, a bucket without a name would stand for its type.
var errNoBucket = errors.New("the bucket's name is empty")

// canonical writes the default type as "", so that two names for one key compare equal.
func (k Key) canonical() Key {
	if k.Bucket.Type == defaultType {
		k.Bucket.Type = ""
	}
	return k
}

func (b Bucket) scope() backend.Scope { return backend.Scope{Type: b.Type, Bucket: b.Name} }
