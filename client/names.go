package client

import (
	"errors"
	"fmt"
	"net/url"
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

// The server ignores doubled slashes, so a path with an empty name would name something else.
var errNoBucket = errors.New("the bucket's name is empty")

// canonical gives the default type, which has two names, one.
func (k Key) canonical() Key {
	if k.Bucket.Type == defaultType {
		k.Bucket.Type = ""
	}
	return k
}

// segment escapes a name for a path, in which the server reads "+" as a space.
func segment(name string) string { return "/" + url.QueryEscape(name) }

func typePath(name string) string {
	if name == "" {
		return ""
	}
	return "/types" + segment(name)
}

func (b Bucket) path() string { return typePath(b.Type) + "/buckets" + segment(b.Name) }
