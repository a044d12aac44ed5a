package backup

import (
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/internal/cli/exact"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// Limits are the cluster's settings of the same names, which a node does not report.
type Limits struct {
	MaxValueBytes, MaxSiblingBytes int64
	MaxSiblings                    int
}

// rules foretell what a node does with a put, so that a bad line is found
// before anything is written, and a key that matches is recognised.
type rules struct {
	Limits
	siblings bool // the bucket keeps them
	// datatype is that of the bucket's type, or 0.
	datatype datatype.Kind
}

func rulesFor(props client.Props, limits Limits) rules {
	name, _ := props["datatype"].(string)
	kind, _ := datatype.ParseKind(name)
	return rules{limits, keepsSiblings(props), kind}
}

// checkDatatype refuses all but one value in portable form, in a bucket that has a datatype.
func (r rules) checkDatatype(values []client.Value) error {
	if r.datatype == 0 {
		return nil
	}
	c := exact.Content(values[0])
	if len(values) > 1 || c.MediaType != r.datatype.MediaType() || !datatype.IsPortable(c) {
		return fmt.Errorf("the bucket holds values of the datatype %s, and this is not one as kvd exports it", r.datatype)
	}
	_, err := datatype.ValueOf(c)
	return err
}

// PlainType returns the content type for data that names none.
func PlainType(data []byte) string {
	if utf8.Valid(data) {
		return "text/plain"
	}
	return mediatype.Default
}

// admit changes the values into the form in which a read would return them, or says why they cannot be stored.
func (r rules) admit(o client.Object) error {
	if err := (object.Key{Type: o.Key.Bucket.Type, Bucket: o.Key.Bucket.Name, Name: o.Key.Name}).Validate(); err != nil {
		return err
	}
	together := 0
	for i := range o.Values {
		v := &o.Values[i]
		if int64(len(v.Data)) > r.MaxValueBytes {
			return fmt.Errorf("the value has %d bytes, and --max-value-bytes is %d", len(v.Data), r.MaxValueBytes)
		}
		stored, err := normalize(v, len(o.Key.Name))
		if err != nil {
			return err
		}
		together += stored.Size()
	}
	limits := object.SiblingLimits{Count: r.MaxSiblings, Bytes: r.MaxSiblingBytes}
	switch n := len(o.Values); {
	case n > 1 && !r.siblings:
		return fmt.Errorf("it has %d siblings, and the bucket would keep one; give the bucket allow_mult=true and last_write_wins=false", n)
	case limits.TooMany(n):
		return fmt.Errorf("it has %d siblings, and --max-siblings is %d", n, r.MaxSiblings)
	case limits.TooLarge(n, together):
		return fmt.Errorf("its siblings have %d bytes, and --max-sibling-bytes is %d", together, r.MaxSiblingBytes)
	}
	return r.checkDatatype(o.Values)
}

// normalize takes a value through the form in which a node stores it, and back. It returns that form.
func normalize(v *client.Value, keyBytes int) (*object.Content, error) {
	content, contentErr := exact.Content(*v).Normalize(keyBytes)
	_, expiryErr := object.ExpiryAt(v.Expires)
	if err := cmp.Or(contentErr, expiryErr, api.CheckNames(v.Meta), api.CheckNames(v.Indexes)); err != nil {
		return nil, err
	}
	v.ContentType, v.Meta, v.Indexes = content.ContentType(), map[string]string{}, map[string][]string{}
	v.Exact = httpapi.ExportExact(content.Exact)
	for _, p := range content.Meta {
		v.Meta[p.Name] = p.Value
	}
	for _, p := range content.Indexes {
		v.Indexes[p.Name] = append(v.Indexes[p.Name], p.Value)
	}
	return content, content.CheckHeaders()
}
