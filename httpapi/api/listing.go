package api

import "encoding/json"

// A Listing is the answer to a listing or an index query that was asked with
// binary=true, or one piece of its stream.
type Listing struct {
	Buckets []Bytes `json:"buckets,omitempty"`
	Keys    []Bytes `json:"keys,omitempty"`
	// Results takes the place of Keys in a range query with return_terms=true.
	Results []Match `json:"results,omitempty"`
	// Continuation asks for the next page. The last page has none.
	Continuation string `json:"continuation,omitempty"`
	// Error ends a stream that failed.
	Error string `json:"error,omitempty"`
}

// A Match is a key and one of its terms.
type Match struct {
	Term Bytes `json:"term"`
	Key  Bytes `json:"key"`
}

// StoredProps is the answer to GET /props: every named type, and every bucket
// that overrides something. A type comes before its buckets.
type StoredProps struct {
	Scopes []Scope `json:"scopes"`
}

// A Scope is a type or a bucket, with the properties set on it and none that it
// inherits. A PUT of {"props": Props} to its path sets them again.
type Scope struct {
	// Type is empty for the default type, and Bucket for a type itself.
	Type   Bytes                      `json:"type,omitempty"`
	Bucket Bytes                      `json:"bucket,omitempty"`
	Props  map[string]json.RawMessage `json:"props"`
}
