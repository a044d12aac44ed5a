package httpapi

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/kvd/kvd/object/datatype"
)

// maxAmountBytes is several times the length of any 64-bit integer.
const maxAmountBytes = 1 << 10

// getCounter and incrementCounter serve the counters of Riak 1.4, which live in the default type.
func (c *call) getCounter() error {
	fetched, err := c.fetch()
	if err != nil {
		return err
	}
	c.sendTotal(fetched.Value.Counter)
	return nil
}

func (c *call) incrementCounter() error {
	update, err := c.parseUpdate("returnvalue")
	if err != nil {
		return err
	}
	body, err := c.body(maxAmountBytes)
	if err != nil {
		return err
	}
	amount, err := strconv.ParseInt(string(bytes.TrimSpace(body)), 10, 64)
	if err != nil {
		return badRequest("the body is %.40q; it must be a signed 64-bit integer, such as 1 or -5", body)
	}
	update.Op = datatype.Op{Kind: datatype.Counter, Increment: amount}
	switch fetched, err := c.update(update); {
	case err != nil:
		return err
	case update.ReadBack:
		c.sendTotal(fetched.Value.Counter)
	default:
		c.send(http.StatusNoContent, plainText)
	}
	return nil
}

func (c *call) sendTotal(total int64) {
	c.send(http.StatusOK, "text/plain", strconv.AppendInt(nil, total, 10))
}

// redirectToCounter answers a request for a data type in the default type, as Riak does.
func (c *call) redirectToCounter() error {
	if c.key.Name == "" {
		return badRequest("the default type has only counters, which need a key: /buckets/BUCKET/counters/KEY")
	}
	path := c.datatypePath("counters")
	c.header.Set("Location", path)
	return refuse(http.StatusMovedPermanently, "the default type has only counters; use %s", path)
}
