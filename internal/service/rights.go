package service

import (
	"cmp"
	"context"
	"fmt"

	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
)

// A Need says what a caller's token must allow. The zero Need lets nobody in.
type Need uint8

// The needs. Those that end in Here are on a bucket, or on a type if no bucket is named.
const (
	Anyone   Need = iota + 1 // the answer holds nothing of the cluster's
	AnyToken                 // the call leaves out, or refuses, what the token may not have
	SeeType                  // some right within the type
	ReadHere
	WriteHere
	AdminHere
	ReadAll
	AdminAll
)

// Authenticate returns the token that has a secret, which is empty if the client sent none.
// A node that is not ready may lack the cluster's tokens. So it does not call a secret
// that it does not know wrong, but sends the client elsewhere.
func (s *Service) Authenticate(ctx context.Context, secret string) (auth.Token, error) {
	cluster := s.cfg.Cluster
	token, known, err := cluster.Authenticate(ctx, secret)
	if !known && err == nil {
		err = cluster.Ready()
	}
	if !known && err == nil {
		// The node may have become ready only after the first look.
		token, known, err = cluster.Authenticate(ctx, secret)
	}
	switch {
	case known:
		return token, nil
	case secret == "":
		return auth.Token{}, refuse(Unauthenticated, "this node needs a token")
	case err != nil:
		return auth.Token{}, NotReady(err)
	default:
		return auth.Token{}, refuse(Unauthenticated, "the token is wrong, or has been revoked")
	}
}

// Authorize checks the names in a key, of which any may be empty, and the caller's right
// on them. It looks at nothing else, so a refusal tells nothing of what exists.
//
// Every call of a Request does this itself. A protocol may do it earlier, so that it
// reads no input from a caller who is going to be refused.
func (c Caller) Authorize(need Need, key object.Key) error {
	named := object.Key{Type: key.Type, Bucket: cmp.Or(key.Bucket, "-"), Name: cmp.Or(key.Name, "-")}
	if err := named.Validate(); err != nil {
		return badInput("%v", err)
	}
	switch need {
	case Anyone, AnyToken:
		return nil
	case SeeType:
		if c.sees(key.Type) {
			return nil
		}
		return c.demand(grantOn(auth.Read, key.Type, ""))
	case ReadHere:
		return c.demand(grantOn(auth.Read, key.Type, key.Bucket))
	case WriteHere:
		return c.demand(grantOn(auth.Write, key.Type, key.Bucket))
	case AdminHere:
		return c.demand(grantOn(auth.Admin, key.Type, key.Bucket))
	case ReadAll:
		return c.demand(auth.Grant{Right: auth.Read})
	case AdminAll:
		return c.demand(auth.Grant{Right: auth.Admin})
	default:
		return refuse(Denied, "no rule says who may use this route")
	}
}

func grantOn(right auth.Right, bucketType, bucket string) auth.Grant {
	return auth.Grant{Right: right, Type: cmp.Or(bucketType, auth.DefaultType), Bucket: bucket}
}

func (c Caller) demand(need auth.Grant) error {
	if c.Token.Allows(need) {
		return nil
	}
	what := "everything"
	if need.Bucket != "" {
		what = fmt.Sprintf("the bucket %q of the type %q", need.Bucket, need.Type)
	} else if need.Type != "" {
		what = fmt.Sprintf("the type %q", need.Type)
	}
	return refuse(Denied, "the token %s lacks the right to %s on %s", c.Token.Name, need.Right, what)
}

// sees reports whether the caller may know of a type. The default type is no secret.
func (c Caller) sees(bucketType string) bool { return bucketType == "" || c.Token.Reaches(bucketType) }

func (c Caller) mayRead(bucketType, bucket string) bool {
	return c.Token.Allows(grantOn(auth.Read, bucketType, bucket))
}
