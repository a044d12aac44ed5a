package client

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
)

// Props are the properties of a bucket or a type, as encoding/json gives and
// takes them: Props{"allow_mult": true, "w": "all", "ttl": 3600}.
//
// In the methods on properties, a Bucket without a Name stands for its type.
type Props map[string]any

type propsDocument struct {
	Props Props `json:"props"`
}

func (b Bucket) propsPath() string {
	if b.Name == "" {
		return typePath(cmp.Or(b.Type, defaultType)) + "/props"
	}
	return b.path() + "/props"
}

// Props returns all the properties in force, inherited ones included.
func (c *Client) Props(ctx context.Context, b Bucket) (Props, error) {
	document, err := fetch[propsDocument](ctx, c, "read the properties of "+b.String(), b.propsPath())
	return document.Props, err
}

// SetProps changes the given properties, and leaves the others. It creates a type that is new.
func (c *Client) SetProps(ctx context.Context, b Bucket, props Props) error {
	doing := "set the properties of " + b.String()
	if props == nil {
		props = Props{}
	}
	body, err := json.Marshal(propsDocument{props})
	if err != nil {
		return refused(doing, true, err)
	}
	return c.request(ctx, doing, failover.Request{Method: http.MethodPut, Path: b.propsPath(), Header: jsonHeader(), Body: body}, changed)
}

// ResetProps has a bucket inherit all its properties from its type again.
func (c *Client) ResetProps(ctx context.Context, b Bucket) error {
	doing := "reset the properties of " + b.String()
	if b.Name == "" {
		return refused(doing, true, errNoBucket)
	}
	return c.request(ctx, doing, failover.Request{Method: http.MethodDelete, Path: b.propsPath()}, changed)
}

func changed(a failover.Answer) bool { return a.Status == http.StatusNoContent }

// StoredProps returns every named type, and every bucket with properties of its
// own, each with only those that were set on it.
func (c *Client) StoredProps(ctx context.Context) (map[Bucket]Props, error) {
	document, err := fetch[api.StoredProps](ctx, c, "list the stored properties", "/props")
	if err != nil {
		return nil, err
	}
	stored := make(map[Bucket]Props, len(document.Scopes))
	for _, scope := range document.Scopes {
		props := Props{}
		for name, text := range scope.Props {
			var value any
			_ = json.Unmarshal(text, &value) // it was checked as part of the document
			props[name] = value
		}
		stored[Bucket{Type: string(scope.Type), Name: string(scope.Bucket)}] = props
	}
	return stored, nil
}
