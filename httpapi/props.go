package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/kvd/kvd/httpapi/api"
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
	p, err := c.props()
	if err != nil {
		return propsDocument{}, err
	}
	all := p.report(c.Admin.Replicas())
	if c.key.Bucket != "" {
		all["name"] = appendName(nil, c.key.Bucket)
	}
	return propsDocument{all}, nil
}

// getStoredProps lists what was set, so that a restored bucket goes on inheriting the rest.
func (c *call) getStoredProps() error {
	all := api.StoredProps{Scopes: []api.Scope{}}
	for _, scope := range c.Admin.Scopes() {
		if !c.mayRead(scope.Type, scope.Bucket) && (scope.Bucket != "" || !c.sees(scope.Type)) {
			continue
		}
		stored, exists := c.Admin.Props(scope)
		if !exists {
			continue // reset just now
		}
		values := make(map[string]json.RawMessage)
		for name, value := range stored {
			values[name] = json.RawMessage(value)
		}
		all.Scopes = append(all.Scopes, api.Scope{Type: api.Bytes(scope.Type), Bucket: api.Bytes(scope.Bucket), Props: values})
	}
	return sendJSON(c, all)
}

// putProps merges a document into the overrides of a bucket or a type, which it creates if need be.
func (c *call) putProps() error {
	base := props{named: true}
	if c.key.Bucket != "" {
		var err error
		if base, err = c.props(); err != nil {
			return err
		}
	} else if c.key.Type == "" {
		return badRequest("the default type cannot be changed; set properties on a bucket, or create a type")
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
	replicas := c.Admin.Replicas()
	return c.updateProps(func(old map[string]string) (map[string]string, error) {
		before := base
		before.own = old
		merged, err := before.merge(document.Props, replicas)
		switch {
		case err != nil:
			return nil, err
		case c.key.Bucket == "":
			merged["active"] = "true" // a type exists even if it overrides nothing
		case len(merged) == 0:
			merged = nil
		}
		return merged, nil
	})
}

func (c *call) resetProps() error {
	if _, err := c.props(); err != nil {
		return err
	}
	return c.updateProps(func(map[string]string) (map[string]string, error) { return nil, nil })
}

func (c *call) updateProps(update func(old map[string]string) (map[string]string, error)) error {
	timeout, err := c.timeout(defaultTimeout)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), timeout)
	defer cancel()
	if err := c.Admin.UpdateProps(ctx, c.scope(), update); err != nil {
		return refusalAs(http.StatusBadRequest, err)
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}

// merge returns p's own overrides with the changes made. What is already in
// force is never refused, so a fetched document can always be put back, even
// after the type or the cluster's replicas changed under it.
func (p props) merge(changes map[string]json.RawMessage, replicas int) (map[string]string, error) {
	after := p
	after.own = make(map[string]string)
	maps.Copy(after.own, p.own)
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		rule, known := schema[name]
		if !known {
			return nil, badRequest("there is no property %.100q; a GET of this path lists them", name)
		}
		var value bytes.Buffer
		if err := json.Compact(&value, changes[name]); err != nil {
			return nil, badRequest("the property %s is not JSON: %v", name, err)
		}
		stored, err := rule.normal(value.String(), replicas)
		if err != nil && value.String() != p.value(name) {
			return nil, badRequest("the property %s cannot be %.100s: %v", name, value.String(), err)
		}
		if err == nil && stored != "" {
			after.own[name] = stored
		}
	}
	if after.contradictory() && !p.contradictory() {
		return nil, badRequest("last_write_wins and dvv_enabled cannot both be true; set one of them to false")
	}
	return after.own, nil
}

func (p props) contradictory() bool { return p.flag("last_write_wins") && p.flag("dvv_enabled") }
