package pbapi

import (
	"errors"
	"fmt"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// A failure is an error frame. Riak gives every error the code 0, so
// clients tell them apart by their text, and some texts must be Riak's.
type failure struct {
	message string
	// cause is the service's sentence, if the message does not have it.
	cause string
	// mayHaveApplied is false only when it is certain that nothing changed.
	mayHaveApplied bool
	// ofCluster says that the request was not at fault.
	ofCluster bool
}

func (f *failure) Error() string { return f.message }

// refuse returns a failure that changed nothing. Quote what the client sent, and cut it short.
func refuse(format string, args ...any) error { return &failure{message: fmt.Sprintf(format, args...)} }

// hangUp is refuse, and closes the connection after the answer.
func (c *conn) hangUp(format string, args ...any) error {
	c.finished = true
	return refuse(format, args...)
}

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	e := service.AsError(err)
	f := &failure{message: e.Cause, mayHaveApplied: e.MayHaveApplied, ofCluster: isTransient(e.Kind) || e.Kind == service.DiskFull}
	if e.Kind == service.Overloaded {
		f.message, f.cause = "overload", e.Cause
	}
	return f
}

func isKind(err error, kind service.Kind) bool {
	e, ok := errors.AsType[*service.Error](err)
	return ok && e.Kind == kind
}

// reword gives one kind of the service's errors Riak's text, and leaves other errors alone.
func reword(err error, kind service.Kind, format string, args ...any) error {
	if e, ok := errors.AsType[*service.Error](err); ok && e.Kind == kind {
		return &failure{message: fmt.Sprintf(format, args...), cause: e.Cause, mayHaveApplied: e.MayHaveApplied}
	}
	return err
}

// noSuchType is reword for a call in which only a bucket type can be missing.
func noSuchType(err error, name string) error {
	return reword(err, service.NotFound, "No bucket-type named '%s'", name)
}

// unlessAbsent drops the error for a key that has no value, which is no error to Riak's clients.
func (c *conn) unlessAbsent(err error, bucketType string) error {
	if isKind(err, service.NotFound) {
		return noSuchType(c.cfg.Service.CheckType(bucketType), bucketType)
	}
	return err
}

func (c *conn) fail(err error) {
	f := failureOf(err)
	response := &riakpb.ErrorResponse{Message: []byte(f.message), Code: new(uint32(0))}
	if c.additions {
		response.MayHaveApplied, response.Cause = &f.mayHaveApplied, optional(f.cause)
	}
	switch {
	case c.send(riakpb.CodeError, response) != nil: // the client has gone
		c.finished = true
	case f.ofCluster:
		c.failed.Add(1)
		c.cfg.Log.Debug("request failed", "protocol", "pb", "cause", err.Error())
	default:
		c.refused.Add(1)
	}
}
