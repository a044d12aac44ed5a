package httpapi

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/service"
)

// options returns the parameters that override a bucket's properties.
func (c *call) options() (o service.Options, err error) {
	if len(c.query) == 0 {
		return o, nil
	}
	var errs []error
	text := func(name string) string {
		value, given := c.param(name)
		if !given {
			return ""
		}
		if value == "" { // the service would take it for the default
			errs = append(errs, badRequest("the parameter %s is empty; give it a value, or leave it out", name))
		}
		return value
	}
	quorum := func(name string) service.Quorum { return service.Quorum(text(name)) }
	flag := func(name string) *bool {
		value, err := c.optionalBool(name)
		errs = append(errs, err)
		return value
	}
	o = service.Options{
		RW: quorum("rw"), R: quorum("r"), W: quorum("w"), PR: quorum("pr"), PW: quorum("pw"), DW: quorum("dw"), NodeConfirms: quorum("node_confirms"),
		NotFoundOK: flag("notfound_ok"), BasicQuorum: flag("basic_quorum"), SloppyQuorum: flag("sloppy_quorum"), SyncOnWrite: text("sync_on_write"),
	}
	o.Timeout, err = c.timeout()
	return o, cmp.Or(cmp.Or(errs...), err)
}

// param returns a parameter that is given and does not ask for the default.
func (c *call) param(name string) (string, bool) {
	text := c.query.Get(name)
	return text, c.query.Has(name) && text != "default"
}

// soleParam is param, but refuses one that is repeated with another value.
func (c *call) soleParam(name string) (text string, given bool, err error) {
	text, given = c.param(name)
	for _, other := range c.query[name] {
		if other != text {
			return "", false, badRequest("the parameter %s is both %.40q and %.40q; give it once", name, text, other)
		}
	}
	return text, given, nil
}

// optionalBool returns nil unless the parameter is given.
func (c *call) optionalBool(name string) (*bool, error) {
	text, given := c.param(name)
	if !given {
		return nil, nil
	}
	value := strings.EqualFold(text, "true")
	if !value && !strings.EqualFold(text, "false") {
		return nil, badRequest("the parameter %s is %.40q; it must be true or false", name, text)
	}
	return &value, nil
}

// boolParam is false unless it is given.
func (c *call) boolParam(name string) (bool, error) {
	value, err := c.optionalBool(name)
	return value != nil && *value, err
}

// maxResults is 0 unless it is given.
func (c *call) maxResults() (int, error) {
	text, given := c.param("max_results")
	if !given {
		return 0, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, badRequest("the parameter max_results is %.40q; it must be a positive integer", text)
	}
	return n, nil
}

// timeout is 0 unless it is given. The service has the default and the limit.
func (c *call) timeout() (time.Duration, error) {
	text, given := c.param("timeout")
	if !given {
		return 0, nil
	}
	ms, err := strconv.ParseInt(text, 10, 32) // more bits could overflow a Duration
	if err != nil {
		return 0, badRequest("the parameter timeout is %.40q; it must be a number of milliseconds up to %d", text, service.MaxTimeout.Milliseconds())
	}
	return time.Duration(ms) * time.Millisecond, nil
}

// adminTimeout is for a call to the Admin, which does not pass through the service.
func (c *call) adminTimeout(usual time.Duration) (time.Duration, error) {
	given, err := c.timeout()
	if err != nil {
		return 0, err
	}
	return service.CheckTimeout(cmp.Or(given, usual))
}
