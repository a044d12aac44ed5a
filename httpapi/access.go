package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/kvd/kvd/internal/service/auth"
)

// A rule says who may call an endpoint. The zero rule lets nobody in.
type rule uint8

const (
	anyone   rule = iota + 1 // the answer holds nothing of the cluster's
	anyToken                 // the handler leaves out, or refuses, what the token may not have
	seeType                  // some right within the path's type
	// These need their right on the path's bucket, or on its type if it names none.
	readHere
	writeHere
	adminHere
	// These need it on everything.
	readAll
	adminAll
)

// secretOf returns what a request offers as a token, or "".
func secretOf(r *http.Request) string {
	scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	_, password, _ := r.BasicAuth()
	return password
}

// authenticate finds the request's token. A node that is not ready may lack the
// cluster's tokens, so it sends the client elsewhere and calls no secret wrong.
func (c *call) authenticate(unready error) error {
	secret := secretOf(c.r)
	token, known, err := c.Admin.Authenticate(c.r.Context(), secret)
	if known {
		c.token = token
		return nil
	}
	if unready = cmp.Or(unready, err); secret != "" && unready != nil {
		return notReady(unready)
	}
	c.header.Set("WWW-Authenticate", `Bearer realm="kvd"`)
	// A browser would remember a password, and attach it to what other sites' pages ask for.
	if c.r.Header["Sec-Fetch-Site"] == nil {
		c.header.Add("WWW-Authenticate", `Basic realm="kvd"`)
	}
	if secret == "" {
		return refuse(http.StatusUnauthorized, "this node needs a token: send Authorization: Bearer SECRET, or the secret as the password of Basic")
	}
	return refuse(http.StatusUnauthorized, "the token is wrong, or has been revoked")
}

// authorize looks only at the token and the names in the request, so a refusal
// tells nothing of what exists.
func (c *call) authorize(r rule) error {
	switch r {
	case anyone, anyToken:
		return nil
	case seeType:
		if c.sees(c.key.Type) {
			return nil
		}
		return c.demand(grantOn(auth.Read, c.key.Type, ""))
	case readHere:
		return c.demand(grantOn(auth.Read, c.key.Type, c.key.Bucket))
	case writeHere:
		return c.demand(grantOn(auth.Write, c.key.Type, c.key.Bucket))
	case adminHere:
		return c.demand(grantOn(auth.Admin, c.key.Type, c.key.Bucket))
	case readAll:
		return c.demand(auth.Grant{Right: auth.Read})
	case adminAll:
		return c.demand(auth.Grant{Right: auth.Admin})
	default:
		return refuse(http.StatusForbidden, "no rule says who may use this route")
	}
}

func grantOn(right auth.Right, bucketType, bucket string) auth.Grant {
	return auth.Grant{Right: right, Type: cmp.Or(bucketType, auth.DefaultType), Bucket: bucket}
}

func (c *call) demand(need auth.Grant) error {
	if c.token.Allows(need) {
		return nil
	}
	what := "everything"
	if need.Bucket != "" {
		what = fmt.Sprintf("the bucket %q of the type %q", need.Bucket, need.Type)
	} else if need.Type != "" {
		what = fmt.Sprintf("the type %q", need.Type)
	}
	return refuse(http.StatusForbidden, "the token %s lacks the right to %s on %s", c.token.Name, need.Right, what)
}

// sees reports whether the token may know of a type. The default type is no secret.
func (c *call) sees(bucketType string) bool { return bucketType == "" || c.token.Reaches(bucketType) }

func (c *call) mayRead(bucketType, bucket string) bool {
	return c.token.Allows(grantOn(auth.Read, bucketType, bucket))
}
