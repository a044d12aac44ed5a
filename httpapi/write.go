package httpapi

import (
	"net/http"
	"net/url"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/vclock"
)

// putObject stores a value, under a generated key if the path names none.
func (c *call) putObject() error {
	w, o, err := c.parseWrite()
	if err != nil {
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

	result, err := c.read(o, timeLeft(began, o.timeout))
	if err != nil {
		return &failure{
			status:         http.StatusServiceUnavailable,
			cause:          "the value was stored, but could not be read back: " + err.Error(),
			mayHaveApplied: true,
		}
	}
	c.setSloppy(result.Sloppy)
	switch len(result.Values) {
	case 0: // deleted since, which does not make the write a failure
		c.send(status, contentType(w.Content))
	case 1:
		if status == http.StatusNoContent {
			status = http.StatusOK
		}
		c.setContext(result)
		c.sendValue(status, result.Values[0])
	default:
		c.setContext(result)
		c.sendSiblings(result.Values)
	}
	return nil
}

func (c *call) deleteObject() error {
	w, _, err := c.parseWrite()
	if err != nil {
		return err
	}
	if err := c.write(w); err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}

// parseWrite checks all that a put and a delete share, without reading the body.
func (c *call) parseWrite() (coordinator.Write, options, error) {
	o, err := c.options()
	if err != nil {
		return coordinator.Write{}, o, err
	}
	w := coordinator.Write{
		Key:           c.key,
		LastWriteWins: o.lastWriteWins,
		Quorums:       o.write,
		ReadQuorums:   o.read,
		Timeout:       o.timeout,
	}
	if err := c.refuseUnsupportedWrite(); err != nil {
		return w, o, err
	}
	if keys := c.r.Header["Idempotency-Key"]; keys != nil {
		if len(keys) > 1 || keys[0] == "" {
			return w, o, badRequest("send one Idempotency-Key that is not empty, or none")
		}
		w.Keyed = true
	}
	w.Context, err = c.parseContext()
	return w, o, err
}

// parseContext returns nil if the request carries no context.
func (c *call) parseContext() (*vclock.Context, error) {
	token, err := c.single("X-Riak-Vclock")
	if token == "" {
		return nil, err
	}
	seen, err := vclock.ParseToken(token, c.key.Bytes())
	if err != nil {
		return nil, badRequest("X-Riak-Vclock: %v; send it exactly as a read of this key returned it", err)
	}
	return &seen, nil
}

// write gives w its ID, and its key if it has none, and has it stored.
func (c *call) write(w coordinator.Write) error {
	if w.Keyed {
		c.identify(keyedID(c.r.Header.Get("Idempotency-Key"), w))
	}
	w.ID = c.id
	if c.key.Name == "" {
		c.key.Name = base62(c.id)
		w.Key = c.key
		// Set now, so that a client told "unknown" can look for its value.
		c.w.Header().Set("Location", c.location())
	}
	ack, err := c.Store.Put(c.r.Context(), w)
	if err != nil {
		return err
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
