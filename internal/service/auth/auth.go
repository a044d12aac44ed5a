// Package auth says what a client's token allows.
package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/kvd/kvd/object"
)

// NewSecret returns a token's secret. It has 130 random bits, so a plain hash protects it.
func NewSecret() string { return "kvd_" + rand.Text() }

// A Hash is all that nodes keep of a secret.
type Hash [sha256.Size]byte

// HashOf returns a secret's hash.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// String returns the hash in hexadecimal.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// ParseHash reverses String.
func ParseHash(text string) (Hash, error) {
	b, err := hex.DecodeString(text)
	if err != nil || len(b) != sha256.Size {
		return Hash{}, errors.New("expected the SHA-256 of a token, as 64 hexadecimal digits")
	}
	return Hash(b), nil
}

// A Right includes those before it.
type Right string

// The rights.
const (
	Read  Right = "read"
	Write Right = "write"
	Admin Right = "admin"
)

var rights = []Right{Read, Write, Admin}

// DefaultType is the name of the default bucket type in a Grant.
const DefaultType = "default"

// A Grant gives a right on one bucket; on a type and all its buckets if Bucket is
// empty; or on everything, the cluster itself included, if Type is empty too.
type Grant struct {
	Right  Right  `json:"right"`
	Type   string `json:"type,omitempty"`
	Bucket string `json:"bucket,omitempty"`
}

// A Token is a named set of grants. One without any can still read the metrics.
type Token struct {
	Name   string  `json:"name"`
	Grants []Grant `json:"grants"`
}

// Everything is the token of a node's own admin, and of anyone where no token is demanded.
var Everything = Token{Name: "admin", Grants: []Grant{{Right: Admin}}}

// Allows reports whether the token's grants include need.
func (t Token) Allows(need Grant) bool {
	rank := slices.Index(rights, need.Right)
	return rank >= 0 && slices.ContainsFunc(t.Grants, func(g Grant) bool {
		return (g.Bucket == "" || g.Bucket == need.Bucket) && g.reaches(need.Type) && slices.Index(rights, g.Right) >= rank
	})
}

// Reaches reports whether the token has a right on a type, or on any of its buckets.
func (t Token) Reaches(bucketType string) bool {
	return slices.ContainsFunc(t.Grants, func(g Grant) bool { return g.reaches(bucketType) })
}

func (g Grant) reaches(bucketType string) bool {
	return g.Type == bucketType || g.Type == "" && g.Bucket == ""
}

// maxGrants bounds one token's grants, which every request looks through.
const maxGrants = 100

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// Validate says what is wrong with a token that is to be created.
func (t Token) Validate() error {
	if !validName.MatchString(t.Name) {
		return fmt.Errorf("%.80q is no name for a token: use up to 64 letters, digits and . _ @ -", t.Name)
	}
	if t.Name == Everything.Name {
		return fmt.Errorf("the name %s stands for the tokens in the nodes' credentials; choose another", t.Name)
	}
	if len(t.Grants) > maxGrants {
		return fmt.Errorf("a token may have %d grants, not %d", maxGrants, len(t.Grants))
	}
	for _, g := range t.Grants {
		if !slices.Contains(rights, g.Right) {
			return fmt.Errorf("there is no right %.40q; use read, write or admin", g.Right)
		}
		for _, name := range []string{g.Type, g.Bucket} {
			if len(name) > object.MaxBucketBytes || !utf8.ValidString(name) {
				return fmt.Errorf("a grant cannot name %.80q: use up to %d bytes of UTF-8", name, object.MaxBucketBytes)
			}
		}
		if g.Type == "" && g.Bucket != "" {
			return fmt.Errorf("the grant on the bucket %.80q needs a type, such as %q", g.Bucket, DefaultType)
		}
	}
	return nil
}
