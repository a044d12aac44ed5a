package httpapi

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

const plainText = "text/plain; charset=utf-8"

// A call is one request on its way to an answer.
type call struct {
	*server
	w      http.ResponseWriter
	header header // of w
	r      *http.Request
	id     object.RequestID
	token  auth.Token

	// key holds the names in the path; those that the route lacks are empty.
	key     object.Key
	names   map[string]string // the path's other variables
	oldForm bool              // the path is under /riak
	query   url.Values

	lane      lane
	heldBytes int64 // taken from the lane's bodyBytes
}

func (c *call) serve() error {
	c.limitReceiving()
	if err := c.origins.Check(c.r); err != nil {
		return refuse(http.StatusForbidden, "a page from another site may not write here: %v", err)
	}
	path := rawPath(c.r.URL)
	route, err := c.router.match(path)
	if err != nil {
		return err
	}
	endpoint := route.methods.lookup(c.r.Method)
	if endpoint.handle == nil {
		allow := route.methods.allow()
		c.header.set("Allow", allow)
		return refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20s", allow, c.r.Method)
	}
	unready := c.Admin.Ready()
	if endpoint.rule != anyone {
		if err := c.authenticate(unready); err != nil {
			return err
		}
	}
	if err := c.parseURL(path, route); err != nil {
		return err
	}
	if err := c.authorize(endpoint.rule); err != nil {
		return err
	}
	switch route.class {
	case openRoute:
		return endpoint.handle(c)
	case adminRoute:
		return c.admitted(c.admin, endpoint.handle)
	default:
		// Without the cluster's state the node would take a known type for a
		// missing one, and a sibling bucket for last-write-wins.
		if unready != nil {
			return notReady(unready)
		}
		return c.admitted(c.data, endpoint.handle)
	}
}

func (c *call) parseURL(path string, m match) (err error) {
	c.oldForm = strings.HasPrefix(path, "/riak/")
	c.key, c.names = m.key, m.names
	whole := c.key // a name that the route lacks is not at fault
	if whole.Bucket == "" {
		whole.Bucket = "-"
	}
	if whole.Name == "" {
		whole.Name = "-"
	}
	if err := whole.Validate(); err != nil {
		return badRequest("%v", err)
	}
	if c.r.URL.RawQuery != "" {
		if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
			return badRequest("the query string is malformed: %v", err)
		}
	}
	return nil
}

func keyOf(bucketType, bucket, name string) object.Key {
	if bucketType == auth.DefaultType {
		bucketType = ""
	}
	return object.Key{Type: bucketType, Bucket: bucket, Name: name}
}

func (c *call) scope() ring.Scope { return ring.Scope{Type: c.key.Type, Bucket: c.key.Bucket} }

func (c *call) identify(id object.RequestID) {
	c.id = id
	c.header.set("X-Request-Id", id.String())
}

// single returns a header that makes no sense twice, or "". The name is in canonical form.
func (c *call) single(name string) (string, error) {
	values := c.r.Header[name]
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", badRequest("the request has %d %s headers; send one", len(values), name)
	}
	return values[0], nil
}

// send answers with a body, given in pieces so that values are not copied.
func (c *call) send(status int, contentType string, body ...[]byte) {
	size := 0
	for _, piece := range body {
		size += len(piece)
	}
	c.header.set("Content-Type", contentType)
	if status != http.StatusNoContent {
		c.header.set("Content-Length", strconv.Itoa(size))
	}
	c.limitSending()
	c.w.WriteHeader(status)
	if c.r.Method == http.MethodHead {
		return
	}
	for _, piece := range body {
		if _, err := c.w.Write(piece); err != nil {
			return // the client has gone
		}
	}
}
