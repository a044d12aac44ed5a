package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/kvd/kvd/internal/admin"
)

// A StatusError is an answer other than success to a request for properties or administration.
type StatusError struct{ Response }

// Error returns the status and the node's sentence.
func (e *StatusError) Error() string { return e.String() }

// SetProps merges props, a JSON object such as {"allow_mult":true}, into those of the key's bucket.
func (c Client) SetProps(ctx context.Context, bucket Key, props string) error {
	_, err := c.sendJSON(ctx, http.MethodPut, bucket.bucketPath()+"/props", `{"props":`+props+`}`)
	return err
}

// CreateType creates a bucket type that has the datatype of its name.
func (c Client) CreateType(ctx context.Context, datatype string) error {
	_, err := c.sendJSON(ctx, http.MethodPut, "/types/"+datatype+"/props", `{"props":{"datatype":"`+datatype+`"}}`)
	return err
}

// Status returns the node's view of its cluster.
func (c Client) Status(ctx context.Context) (admin.Status, error) {
	return ask[admin.Status](ctx, c, http.MethodGet, "/admin/status", "")
}

// Inspect returns every owner's copy of a key.
func (c Client) Inspect(ctx context.Context, key Key) (admin.Inspection, error) {
	return ask[admin.Inspection](ctx, c, http.MethodGet, "/admin/inspect"+key.Path(), "")
}

// Change returns once the cluster has agreed on the change. The data moves afterwards.
func (c Client) Change(ctx context.Context, change admin.Change) (admin.Plan, error) {
	body, err := json.Marshal(change)
	if err != nil {
		return admin.Plan{}, err
	}
	return ask[admin.Plan](ctx, c, http.MethodPost, "/admin/"+string(change.Action), string(body))
}

func (c Client) sendJSON(ctx context.Context, method, path, body string) (Response, error) {
	r, err := c.Do(ctx, method, path, body, Options{Header: http.Header{"Content-Type": {"application/json"}}})
	if err == nil && !r.OK() {
		err = &StatusError{r}
	}
	if err != nil {
		return r, fmt.Errorf("%s %s%s: %w", method, c.URL, path, err)
	}
	return r, nil
}

func ask[T admin.Status | admin.Inspection | admin.Plan](ctx context.Context, c Client, method, path, body string) (T, error) {
	var answer T
	r, err := c.sendJSON(ctx, method, path, body)
	if err == nil {
		err = json.Unmarshal([]byte(r.Body), &answer)
	}
	return answer, err
}
