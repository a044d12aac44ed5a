package cli

import (
	"cmp"
	"errors"
	"net/url"
	"strings"

	"github.com/kvd/kvd/internal/service/auth"
)

// parseScope reads BUCKET, TYPE/BUCKET, TYPE/* or *. No part may be empty, so that
// an unset shell variable cannot widen a grant.
func parseScope(scope string) (auth.Grant, error) {
	if scope == "*" {
		return auth.Grant{}, nil
	}
	bucketType, bucket, typed := strings.Cut(scope, "/")
	if !typed {
		bucketType, bucket = auth.DefaultType, scope
	}
	var g auth.Grant
	var typeErr, bucketErr error
	g.Type, typeErr = parseName(bucketType)
	if bucket != "*" {
		g.Bucket, bucketErr = parseName(bucket)
	}
	return g, cmp.Or(typeErr, bucketErr)
}

func parseName(written string) (string, error) {
	name, err := url.PathUnescape(written)
	if err != nil || name == "" || strings.ContainsAny(written, "*/") {
		return "", errors.New("write BUCKET, TYPE/BUCKET, 'TYPE/*' or '*'; in a name, write / as %2F, * as %2A and % as %25")
	}
	return name, nil
}

// formatScope reverses parseScope.
func formatScope(g auth.Grant) string {
	escape := strings.NewReplacer("%", "%25", "/", "%2F", "*", "%2A").Replace
	switch {
	case g.Type == "":
		return "*"
	case g.Bucket == "":
		return escape(g.Type) + "/*"
	case g.Type == auth.DefaultType:
		return escape(g.Bucket)
	}
	return escape(g.Type) + "/" + escape(g.Bucket)
}
