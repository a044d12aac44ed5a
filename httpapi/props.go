package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/ring"
)

type propsDocument struct {
	Props map[string]json.RawMessage `json:"props"`
}

func (c *call) getProps() error {
	document, err := c.propsDocument()
	if err != nil {
		return err
	}
	return sendJSON(c, document)
}

func (c *call) propsDocument() (propsDocument, error) {
	props, err := ExportProps(c.request, c.scope())
	return propsDocument{props}, err
}

// ExportProps returns the properties in force, and a bucket's name among them.
func ExportProps(r *service.Request, scope ring.Scope) (map[string]json.RawMessage, error) {
	props, err := r.Props(scope)
	if err != nil {
		return nil, err
	}
	all := rawProps(props)
	if scope.Bucket != "" {
		all["name"] = appendName(nil, scope.Bucket)
	}
	return all, nil
}

// ImportProps returns the service's form of properties, which must be valid JSON.
func ImportProps(props map[string]json.RawMessage) service.Props {
	literals := make(service.Props, len(props))
	for name, value := range props {
		literals[name] = literal(value)
	}
	return literals
}

func rawProps(props service.Props) map[string]json.RawMessage {
	out := make(map[string]json.RawMessage, len(props))
	for name, literal := range props {
		out[name] = json.RawMessage(literal)
	}
	return out
}

// literal returns a JSON value without spaces, and with its fields sorted if it is an object of strings.
func literal(value json.RawMessage) string {
	var fields map[string]string
	if json.Unmarshal(value, &fields) == nil {
		value, _ = json.Marshal(fields) // strings always marshal
	}
	var out bytes.Buffer
	_ = json.Compact(&out, value) // it was decoded, so it is valid
	return out.String()
}

func (c *call) getStoredProps() error {
	return sendJSON(c, api.StoredProps{Scopes: ExportOverrides(c.request)})
}

// ExportOverrides returns the properties that were set on each type and bucket.
func ExportOverrides(r *service.Request) []api.Scope {
	scopes := []api.Scope{}
	for _, o := range r.Overrides() {
		scopes = append(scopes, api.Scope{Type: api.Bytes(o.Scope.Type), Bucket: api.Bytes(o.Scope.Bucket), Props: rawProps(o.Props)})
	}
	return scopes
}

func (c *call) putProps() error {
	if c.key.Bucket != "" { // a missing type is reported before the body is read
		if err := c.Service.CheckType(c.key.Type); err != nil {
			return err
		}
	}
	if err := c.requireJSON("properties"); err != nil {
		return err
	}
	var document propsDocument
	if err := readJSON(c, maxJSONBytes, &document); err != nil {
		return err
	}
	if document.Props == nil {
		return badRequest(`the body must look like {"props":{"allow_mult":true}}`)
	}
	timeout, err := c.timeout()
	if err != nil {
		return err
	}
	if err := c.request.SetProps(c.r.Context(), c.scope(), ImportProps(document.Props), timeout); err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}

func (c *call) resetProps() error {
	timeout, err := c.timeout()
	if err != nil {
		return err
	}
	if err := c.request.ResetProps(c.r.Context(), c.scope(), timeout); err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}
