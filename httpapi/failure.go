package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

// A failure is an answer other than success.
type failure struct {
	status int
	cause  string
	// mayHaveApplied is false only when it is certain that nothing changed.
	mayHaveApplied bool
	retrySoon      bool
	sloppy         bool
	chain          []string
}

func (f *failure) Error() string { return f.cause }

// refuse returns a failure that changed nothing. Quote what the client sent, and cut it short.
func refuse(status int, format string, args ...any) error {
	return &failure{status: status, cause: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

// refusalAs gives an Admin's Refusal a status, and leaves other errors alone.
func refusalAs(status int, err error) error {
	if refusal, ok := errors.AsType[admin.Refusal](err); ok {
		return refuse(status, "%s", refusal)
	}
	return err
}

var statusOfKind = [...]int{
	service.Gone:            http.StatusGone,
	service.Unavailable:     http.StatusServiceUnavailable,
	service.Overloaded:      http.StatusServiceUnavailable,
	service.DiskFull:        http.StatusInsufficientStorage,
	service.BadInput:        http.StatusBadRequest,
	service.BadMediaType:    http.StatusUnsupportedMediaType,
	service.TooLarge:        http.StatusRequestEntityTooLarge,
	service.Unauthenticated: http.StatusUnauthorized,
	service.Denied:          http.StatusForbidden,
	service.NotFound:        http.StatusNotFound,
	service.ConditionFailed: http.StatusPreconditionFailed,
	service.Modified:        http.StatusConflict,
	service.TooManySiblings: http.StatusConflict,
	service.NoDatatype:      http.StatusBadRequest,
	service.NoCounters:      http.StatusConflict,
	service.WrongDatatype:   http.StatusBadRequest,
	service.NotPresent:      http.StatusPreconditionFailed,
	service.Dropped:         http.StatusGone,
}

// StatusOf returns the status that stands for a kind of error.
func StatusOf(kind service.Kind) int { return statusOfKind[kind] }

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	e := service.AsError(err)
	return &failure{
		status: StatusOf(e.Kind), cause: e.Cause, mayHaveApplied: e.MayHaveApplied,
		retrySoon: e.Kind == service.Overloaded, sloppy: e.Sloppy, chain: e.Chain,
	}
}

// logFailure logs a request's status only if the node is at fault.
func (c *call) logFailure(id object.RequestID, status int, cause string) {
	if status >= http.StatusInternalServerError {
		c.Log.DebugContext(c.r.Context(), "request failed", "request", id.String(), "method", c.r.Method, "status", status, "cause", cause)
	}
}

func (f *failure) outcome() api.Outcome {
	if f.mayHaveApplied {
		return api.Unknown
	}
	return api.NotApplied
}

func (c *call) fail(err error) {
	f := failureOf(err)
	c.logFailure(c.caller.ID, f.status, f.cause)
	c.setChain(f.chain)
	c.setSloppy(f.sloppy)
	if c.r.Method != http.MethodGet && c.r.Method != http.MethodHead {
		c.header.Set("X-Kvd-Outcome", string(f.outcome()))
	}
	if f.retrySoon {
		c.header.Set("Retry-After", "1")
	}
	// Riak begins a stream before it asks any node. Its Python client relies on
	// that: after any status but 200 it leaks the connection, and cannot close.
	if s := c.askedStream(); s != nil && (f.status == http.StatusServiceUnavailable || f.status == http.StatusNotAcceptable) {
		s.report(f.cause)
		return
	}
	if !c.failReconnection(f) {
		c.send(f.status, plainText, []byte(f.cause+"\n"))
	}
}

func (c *call) setChain(chain []string) {
	if len(chain) > 0 {
		c.header.Set("X-Kvd-Chain", strings.Join(chain, ", "))
	}
}

func (c *call) setSloppy(sloppy bool) {
	if sloppy {
		c.header.Set("X-Kvd-Sloppy", "true")
	}
}
