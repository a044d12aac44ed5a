package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/vclock"
)

// A write is a put or delete as the client asked for it.
type write struct {
	coordinator.Write
	options        options
	idempotencyKey string
	// ownTTL is 0 if the request leaves expiry to the bucket.
	ownTTL     api.TTL
	conditions conditions
	// unmet says which of them did not hold.
	unmet error
}

// putObject stores a value, under a generated key if the path names none.
func (c *call) putObject() error {
	w, err := c.parseWrite(api.Put)
	if err != nil {
		return err
	}
	if w.ownTTL, err = c.parseTTL(); err != nil {
		return err
	}
	status := http.StatusNoContent
	if c.key.Name == "" {
		status = http.StatusCreated
	}
	if w.Content, err = c.content(); err != nil {
		return err
	}
	began := time.Now()
	if err := c.write(w); err != nil {
		return err
	}
	if c.query.Get("returnbody") != "true" {
		c.send(status, contentType(w.Content))
		return nil
	}

	result, err := c.read(w.options, timeLeft(began, w.Timeout))
	if err != nil {
		return &failure{
			status:         http.StatusServiceUnavailable,
			cause:          "the value was stored, but could not be read back: " + err.Error(),
			mayHaveApplied: true,
		}
	}
	c.setSloppy(result.Sloppy)
	switch len(result.Values) {
	case 0: // deleted or expired since, which does not make the write a failure
		c.send(status, contentType(w.Content))
	case 1:
		if status == http.StatusNoContent {
			status = http.StatusOK
		}
		c.setContext(result)
		c.sendValue(status, result.Values[0])
	default:
		c.setContext(result)
		c.sendSiblings(result)
	}
	return nil
}

func (c *call) deleteObject() error {
	w, err := c.parseWrite(api.Delete)
	if err != nil {
		return err
	}
	if err := c.write(w); err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}

// newWrite returns a write to the call's key, with the given context if it is not empty.
func (c *call) newWrite(verb api.Verb, token string) (*write, error) {
	o, err := c.options(verb)
	if err != nil {
		return nil, err
	}
	w := &write{options: o, Write: coordinator.Write{
		Key: c.key, ID: c.id, LastWriteWins: o.lastWriteWins, Quorums: o.write, ReadQuorums: o.read, Timeout: o.timeout,
	}}
	if token != "" {
		w.Context, err = c.parseContext(token)
	}
	return w, err
}

func (c *call) parseContext(token string) (*vclock.Context, error) {
	seen, err := vclock.ParseToken(token, c.key.Bytes())
	if err != nil {
		return nil, badRequest("%v; send it exactly as a read of this key returned it (X-Riak-Vclock)", err)
	}
	return &seen, nil
}

// parseWrite checks the headers that a put and a delete share, without reading the body.
func (c *call) parseWrite(verb api.Verb) (*write, error) {
	token, err := c.single("X-Riak-Vclock")
	if err != nil {
		return nil, err
	}
	w, err := c.newWrite(verb, token)
	if err != nil {
		return nil, err
	}
	if err := c.refuseUnsupportedWrite(); err != nil {
		return nil, err
	}
	if keys := c.r.Header["Idempotency-Key"]; keys != nil {
		if len(keys) > 1 || keys[0] == "" {
			return nil, badRequest("send one Idempotency-Key that is not empty, or none")
		}
		w.idempotencyKey = keys[0]
	}
	w.conditions, err = c.parseConditions()
	return w, err
}

func (c *call) parseTTL() (api.TTL, error) {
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

// seal settles the ID and the expiry, once the whole request is known.
func (w *write) seal() {
	if w.Keyed = w.idempotencyKey != ""; w.Keyed {
		w.ID = w.keyedID()
	}
	if ttl := cmp.Or(w.ownTTL, w.options.ttl); ttl > 0 && w.Content != nil && w.Content.Expires == 0 {
		w.TTL = time.Duration(ttl) * time.Second
	}
}

// write has w stored, under a generated key if it has none, and sets the headers that say how.
func (c *call) write(w *write) error {
	w.seal()
	if w.Keyed {
		c.identify(w.ID)
	}
	if c.key.Name == "" {
		c.key.Name = base62(c.id)
		w.Key = c.key
		// Set now, so that a client told "unknown" can look for its value.
		c.header.set("Location", c.location())
	}
	if w.conditions != (conditions{}) {
		w.Condition = func(found coordinator.Result) bool {
			w.unmet = w.conditions.check(found, w.Context)
			return w.unmet == nil
		}
	}
	ack, err := c.Store.Put(c.r.Context(), w.Write)
	if err != nil {
		return cmp.Or(w.unmet, err)
	}
	c.setChain(ack.Chain)
	c.setSloppy(ack.Sloppy)
	return nil
}

func (c *call) location() string {
	path := c.keyPath(c.key.Bucket, c.key.Name)
	if c.key.Type != "" {
		return "/types/" + url.QueryEscape(c.key.Type) + path
	}
	return path
}
