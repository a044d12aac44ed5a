package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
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
	props, err := c.request.Props(c.scope())
	if err != nil {
		return propsDocument{}, err
	}
	all := exportProps(props)
	if c.key.Bucket != "" {
		all["name"] = appendName(nil, c.key.Bucket)
	}
	return propsDocument{all}, nil
}

func exportProps(props service.Props) map[string]json.RawMessage {
	out := make(map[string]json.RawMessage, len(props))
	for name, literal := range props {
		out[name] = json.RawMessage(literal)
	}
	return out
}

// literal returns a JSON value without spaces, and with its fields sorted if it is an object of strings.
func literal(value json.RawMessage) string {
	var fields map[string]string
	var out []byte
	if json.Unmarshal(value, &fields) == nil {
		out, _ = json.Marshal(fields) // strings always marshal
	} else {
		out, _ = json.Marshal(value) // it was decoded, so it is valid
	}
	return string(out)
}

func (c *call) getStoredProps() error {
	all := api.StoredProps{Scopes: []api.Scope{}}
	for _, o := range c.request.Overrides() {
		all.Scopes = append(all.Scopes, api.Scope{Type: api.Bytes(o.Scope.Type), Bucket: api.Bytes(o.Scope.Bucket), Props: exportProps(o.Props)})
	}
	return sendJSON(c, all)
}

func (c *call) putProps() error {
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
	changes := make(service.Props)
	for name, value := range document.Props {
		changes[name] = literal(value)
	}
	timeout, err := c.timeout(service.DefaultTimeout)
	if err != nil {
		return err
	}
	if err := c.request.SetProps(c.r.Context(), c.scope(), changes, timeout); err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}

func (c *call) resetProps() error {
	timeout, err := c.timeout(service.DefaultTimeout)
	if err != nil {
		return err
	}
	if err := c.request.ResetProps(c.r.Context(), c.scope(), timeout); err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}
