package httpapi

import "net/http"

// refuseUnsupportedWrite fails if ignoring a part of the request would store
// something that the client did not ask for.
func (c *call) refuseUnsupportedWrite() error {
	if c.r.Header["Content-Range"] != nil {
		return notImplemented("partial writes (Content-Range)")
	}
	asis, err := c.boolParam("asis")
	if asis {
		return notImplemented("writes that keep their clock (asis=true)")
	}
	return err
}

func notImplemented(feature string) error {
	return refuse(http.StatusNotImplemented, "this version of kvd does not support %s", feature)
}

// absent answers as a Riak without the feature does, which its clients expect.
func absent(feature string) handler {
	return func(*call) error { return refuse(http.StatusNotFound, "kvd does not support Riak's %s", feature) }
}

// linkWalk is not a 404: the likelier cause is an unescaped key, which may exist.
func linkWalk(*call) error {
	return badRequest("the path goes on after the key, and kvd does not support link walking; write a slash in a key as %%2F")
}
