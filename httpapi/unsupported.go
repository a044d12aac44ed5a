package httpapi

import "net/http"

// unsupportedWriteHeaders would change what a write means, so ignoring one
// would store something that the client did not ask for.
var unsupportedWriteHeaders = [...]struct{ name, feature string }{
	{"If-Match", "conditional writes"},
	{"If-None-Match", "conditional writes"},
	{"If-Unmodified-Since", "conditional writes"},
	{"X-Riak-If-Not-Modified", "conditional writes"},
	{"X-Kvd-Ttl", "expiry"},
	{"Content-Range", "partial writes"},
}

// refuseUnsupportedWrite fails if a write or delete asks for more than kvd does.
func (c *call) refuseUnsupportedWrite() error {
	for _, header := range unsupportedWriteHeaders {
		if _, sent := c.r.Header[header.name]; sent {
			return notImplemented(header.feature + " (" + header.name + ")")
		}
	}
	asis, err := c.boolParam("asis", false)
	if asis {
		return notImplemented("writes that keep their clock (asis=true)")
	}
	return err
}

func notImplemented(feature string) error {
	return refuse(http.StatusNotImplemented, "this version of kvd does not support %s", feature)
}

func notYet(feature string) handler {
	return func(*call) error { return notImplemented(feature) }
}

// absent answers as a Riak without the feature does, which its clients expect.
func absent(feature string) handler {
	return func(*call) error { return refuse(http.StatusNotFound, "kvd does not have Riak's %s", feature) }
}

// linkWalk is not a 404: the likelier cause is an unescaped key, which may exist.
func linkWalk(*call) error {
	return badRequest("the path goes on after the key, and kvd does not walk links; write a slash in a key as %%2F")
}
