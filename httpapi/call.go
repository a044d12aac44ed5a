package httpapi

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

const plainText = "text/plain; charset=utf-8"

// A call is one request on its way to an answer.
type call struct {
	*server
	w      http.ResponseWriter
	header http.Header // of w
	r      *http.Request
	caller service.Caller
	// request is set once the service has admitted the call. An open route has none, nor has a feed.
	request *service.Request

	// key holds the names in the path; those that the route lacks are empty.
	key     object.Key
	names   map[string]string // the path's other variables
	oldForm bool              // the path is under /riak
	query   url.Values
}

func (c *call) serve() error {
	c.limitReceiving()
	if err := c.origins.Check(c.r); err != nil {
		return refuse(http.StatusForbidden, "a page from another site may not write here: %v", err)
	}
	path := rawPath(c.r.URL)
	route, err := c.router.match(c.r, path)
	if err != nil {
		return err
	}
	endpoint := route.methods.lookup(c.r.Method)
	if endpoint.handle == nil {
		allow := route.methods.allow()
		c.header.Set("Allow", allow)
		return refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20s", allow, c.r.Method)
	}
	if endpoint.need != service.Anyone {
		if err := c.authenticate(); err != nil {
			return err
		}
	}
	c.key, c.names, c.oldForm = route.key, route.names, strings.HasPrefix(path, "/riak/")
	if c.r.URL.RawQuery != "" {
		c.query, err = url.ParseQuery(c.r.URL.RawQuery)
		if err != nil {
			return badRequest("the query string is malformed: %v", err)
		}
	}
	if err := c.caller.Authorize(endpoint.need, c.key); err != nil {
		return err
	}
	if route.class == openRoute || route.class == feedRoute {
		return endpoint.handle(c)
	}
	class := service.Data
	switch route.class {
	case adminRoute:
		class = service.Admin
	case batchRoute:
		class = service.ClassOfBatch(c.r.ContentLength)
	}
	c.request, err = c.Service.Admit(c.r.Context(), c.caller, class)
	if err != nil {
		return err
	}
	defer c.request.Release()
	if class != service.Admin {
		stop, err := c.giveUpIfCutOff()
		if err != nil {
			return err
		}
		defer stop()
	}
	return endpoint.handle(c)
}

func (c *call) scope() ring.Scope { return ring.Scope{Type: c.key.Type, Bucket: c.key.Bucket} }

func (c *call) identify(id object.RequestID) {
	c.caller.ID = id
	c.header["X-Request-Id"] = []string{id.String()}
}

// singleHeader returns a header that makes no sense twice, or "". The name is in canonical form.
func (c *call) singleHeader(name string) (string, error) {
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
	c.header["Content-Type"] = []string{contentType}
	if status != http.StatusNoContent {
		c.header["Content-Length"] = []string{strconv.Itoa(size)}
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
