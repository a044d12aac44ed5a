package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/kvd/kvd/httpapi/riakjson"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object/datatype"
)

// maxOperationBytes leaves the largest operation room for its escapes.
const maxOperationBytes = 4 * datatype.MaxBytes

func (c *call) fetchDatatype() error {
	if c.key.Type == "" {
		return c.redirectToCounter()
	}
	withContext, err := c.includesContext()
	if err != nil {
		return err
	}
	fetched, err := c.fetch()
	// An unknown type is NotFound too, but has no kind.
	if kind := fetched.Value.Kind; err != nil && kind != 0 {
		c.send(http.StatusNotFound, jsonType, fmt.Appendf(nil, `{"type":%q,"error":"notfound"}`+"\n", kind))
		return nil
	}
	if err != nil {
		return asRiakAnswers(err)
	}
	body, err := datatypeDocument(fetched, withContext)
	if err != nil {
		return refuse(http.StatusNotAcceptable, "%v; fetch the value in a batch", err)
	}
	c.send(http.StatusOK, jsonType, body)
	return nil
}

// updateDatatype generates a key if the path names none.
func (c *call) updateDatatype() error {
	if c.key.Type == "" {
		return c.redirectToCounter()
	}
	kind, kindErr := c.Service.Datatype(c.key.Type, c.key.Bucket)
	update, updateErr := c.parseUpdate("returnbody")
	withContext, contextErr := c.includesContext()
	if err := cmp.Or(kindErr, updateErr, contextErr); err != nil {
		return asRiakAnswers(err)
	}
	if err := c.requireJSON("an operation"); err != nil {
		return refuse(http.StatusNotAcceptable, "%v", err) // as Riak does
	}
	body, err := c.body(maxOperationBytes)
	if err != nil {
		return err
	}
	update.Op, update.Context, err = riakjson.ParseOp(body, kind)
	if err != nil {
		return badRequest("the body is not the JSON that this route takes: %v", err)
	}
	fetched, err := c.update(update)
	if err != nil {
		return asRiakAnswers(err)
	}
	status, document := http.StatusNoContent, []byte(nil)
	if update.ReadBack {
		status = http.StatusOK
		document, err = datatypeDocument(fetched, withContext)
	}
	if err != nil {
		return &failure{status: http.StatusNotAcceptable, cause: "the value was updated, but " + err.Error(), mayHaveApplied: true}
	}
	if update.GenerateKey {
		status = http.StatusCreated
	}
	c.send(status, jsonType, document)
	return nil
}

func (c *call) fetch() (service.Fetched, error) {
	options, err := c.options()
	if err != nil {
		return service.Fetched{}, err
	}
	fetched, err := c.request.Fetch(c.r.Context(), service.Read{Key: c.key, Options: options})
	c.setSloppy(fetched.Sloppy)
	c.setExpires(fetched.Expires)
	return fetched, err
}

// parseUpdate reads all of an update but its body. The named parameter asks for the new value.
func (c *call) parseUpdate(readBackParam string) (service.Update, error) {
	options, optionsErr := c.options()
	key, keyErr := c.idempotencyKey()
	ttl, ttlErr := c.parseTTL()
	readBack, readBackErr := c.boolParam(readBackParam)
	return service.Update{
		Key: c.key, Options: options, IdempotencyKey: key, TTL: service.TTL(ttl), GenerateKey: c.key.Name == "", ReadBack: readBack,
	}, cmp.Or(optionsErr, keyErr, ttlErr, readBackErr, c.refuseConditions(), c.refuseMisplaced(notInWrites))
}

// refuseConditions keeps an update from going ahead whatever a header says.
func (c *call) refuseConditions() error {
	for _, name := range conditionHeaders {
		if c.r.Header.Values(name) != nil {
			return badRequest("an update of a data type takes no %s header", name)
		}
	}
	return nil
}

func (c *call) update(update service.Update) (service.Fetched, error) {
	updated, err := c.request.Update(c.r.Context(), update)
	c.describeWrite(updated.Written)
	if update.GenerateKey && updated.Key.Name != "" {
		c.header.Set("Location", "/types/"+url.QueryEscape(c.key.Type)+c.datatypePath("datatypes"))
	}
	c.setExpires(updated.Fetched.Expires)
	return updated.Fetched, err
}

func (c *call) setExpires(at time.Time) {
	if !at.IsZero() {
		c.header.Set("X-Kvd-Expires", at.Format(time.RFC3339Nano))
	}
}

func (c *call) datatypePath(route string) string {
	return "/buckets/" + url.QueryEscape(c.key.Bucket) + "/" + route + "/" + url.QueryEscape(c.key.Name)
}

func (c *call) includesContext() (bool, error) {
	given, err := c.optionalBool("include_context")
	return given == nil || *given, err
}

func datatypeDocument(fetched service.Fetched, withContext bool) ([]byte, error) {
	b, err := riakjson.AppendValue(fmt.Appendf(nil, `{"type":%q,"value":`, fetched.Value.Kind), fetched.Value)
	if withContext && fetched.Context != "" {
		b = appendName(append(b, `,"context":`...), fetched.Context)
	}
	return append(b, "}\n"...), err
}

// asRiakAnswers gives two failures the statuses by which Riak's clients know them. A batch has
// plainer ones, since elsewhere 403 means a missing right, and 500 a fault of the node's.
func asRiakAnswers(err error) error {
	switch e, ok := errors.AsType[*service.Error](err); {
	case ok && e.Kind == service.NoDatatype:
		return refuse(http.StatusForbidden, "%s", e.Cause)
	case ok && e.Kind == service.NotPresent:
		return refuse(http.StatusInternalServerError, "{precondition,{not_present,<<%.100q>>}}: %s", e.Missing.Name, e.Cause)
	}
	return err
}
