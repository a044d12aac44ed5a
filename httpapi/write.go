package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
)

// putObject stores a value, under a generated key if the path names none.
// It reads the body last, once the headers have passed.
func (c *call) putObject() error {
	w, writeErr := c.parseWrite()
	ttl, ttlErr := c.parseTTL()
	content, contentErr := c.parseContent()
	readBack, readBackErr := c.boolParam("returnbody")
	if err := cmp.Or(writeErr, ttlErr, contentErr, readBackErr); err != nil {
		return err
	}
	w.Content, w.TTL, w.GenerateKey, w.ReadBack = &content, service.TTL(ttl), c.key.Name == "", readBack
	pending, err := c.request.PreparePut(w)
	if err != nil {
		return err
	}
	value, err := c.readValue()
	if err != nil {
		return err
	}
	written, err := pending.Commit(c.r.Context(), value)
	c.describeWrite(written)
	if err != nil {
		return err
	}

	if written.Fence != 0 && !w.ReadBack {
		c.header.Set("ETag", `"`+written.ID.Base62()+`"`)
	}
	found := written.Found
	status := http.StatusNoContent
	if w.GenerateKey {
		status = http.StatusCreated
	} else if len(found.Values) > 0 {
		status = http.StatusOK
	}
	if len(found.Values) == 0 {
		c.send(status, written.ContentType)
		return nil
	}
	c.header.Set("X-Riak-Vclock", found.Context)
	if len(found.Values) == 1 {
		c.sendValue(status, found.Values[0])
	} else {
		c.sendSiblings(found)
	}
	return nil
}

func (c *call) deleteObject() error {
	w, err := c.parseWrite()
	if err := cmp.Or(err, c.refuseMisplaced(notInDeletes)); err != nil {
		return err
	}
	written, err := c.request.Delete(c.r.Context(), w)
	c.describeWrite(written)
	if err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}

// parseWrite reads the parameters and headers that a put and a delete share.
func (c *call) parseWrite() (service.Write, error) {
	token, tokenErr := c.singleHeader("X-Riak-Vclock")
	options, optionsErr := c.options()
	condition, conditionErr := c.parseCondition()
	key, keyErr := c.idempotencyKey()
	w := service.Write{Key: c.key, Options: options, Context: token, Condition: condition, IdempotencyKey: key}
	return w, cmp.Or(keyErr, tokenErr, optionsErr, c.refuseUnsupportedWrite(), conditionErr, c.refuseMisplaced(notInWrites))
}

func (c *call) idempotencyKey() (string, error) {
	keys := c.r.Header["Idempotency-Key"]
	switch {
	case keys == nil:
		return "", nil
	case len(keys) > 1 || keys[0] == "":
		return "", badRequest("send one Idempotency-Key that is not empty, or none")
	}
	return keys[0], nil
}

// parseTTL reads the header X-Kvd-TTL and the parameter ttl, which mean the same.
func (c *call) parseTTL() (api.TTL, error) {
	inHeader, headerErr := c.ttlHeader()
	text, given, paramErr := c.soleParam("ttl")
	if err := cmp.Or(headerErr, paramErr); err != nil || !given {
		return inHeader, err
	}
	switch ttl, err := api.ParseTTL(text); {
	case err != nil:
		return 0, badRequest("the parameter ttl is %.40q; %v", text, err)
	case inHeader != 0 && inHeader != ttl:
		return 0, badRequest("the parameter ttl is %s, but X-Kvd-TTL is %s; send only one of them", ttl, inHeader)
	default:
		return ttl, nil
	}
}

func (c *call) ttlHeader() (api.TTL, error) {
	lines := c.r.Header["X-Kvd-Ttl"]
	if lines == nil {
		return 0, nil
	}
	text := strings.Join(lines, ", ")
	ttl, err := api.ParseTTL(text)
	if err != nil {
		return 0, badRequest("X-Kvd-TTL is %.40q; %v", text, err)
	}
	return ttl, nil
}

// describeWrite sets the headers that say how a write went, whether or not it failed.
func (c *call) describeWrite(written service.Written) {
	if written.ID != c.caller.ID {
		c.identify(written.ID)
	}
	if c.key.Name == "" && written.Key.Name != "" {
		c.key.Name = written.Key.Name
		c.header.Set("Location", c.location())
	}
	if written.Fence != 0 {
		c.header.Set("X-Kvd-Fence", strconv.FormatInt(written.Fence, 10))
	}
	c.setChain(written.Chain)
	c.setSloppy(written.Sloppy)
}

func (c *call) location() string {
	path := c.keyPath(c.key.Bucket, c.key.Name)
	if c.key.Type != "" {
		return "/types/" + url.QueryEscape(c.key.Type) + path
	}
	return path
}
