package pbapi

import (
	"encoding/base64"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/pbapi/riakpb"
)

func keyOf(bucketType, bucket, name []byte) object.Key {
	return service.KeyOf(string(bucketType), string(bucket), string(name))
}

func quorumOf(field *uint32) service.Quorum {
	if field == nil {
		return ""
	}
	return service.Quorum(riakpb.FormatQuorum(*field))
}

// optional returns the field that is absent if the text is empty.
func optional(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// contextOf returns the service's form of a vclock, which is the base64 that HTTP carries.
func contextOf(vclock []byte) string { return base64.StdEncoding.EncodeToString(vclock) }

// vclockOf reverses contextOf.
func vclockOf(context string) []byte {
	if context == "" {
		return nil
	}
	vclock, _ := base64.StdEncoding.DecodeString(context) // the service made it
	return vclock
}

// idempotencyKeyOf refuses a key that is present and empty: an unset variable must not make a write unsafe to repeat.
func idempotencyKeyOf(field []byte) (string, error) {
	if field != nil && len(field) == 0 {
		return "", refuse("the idempotency key is empty; send one that is not, or none")
	}
	return string(field), nil
}
