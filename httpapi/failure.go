package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin"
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

func notReady(cause error) error {
	return refuse(http.StatusServiceUnavailable, "this node is not ready: %v", cause)
}

func overloaded(what string) error {
	return &failure{
		status:    http.StatusServiceUnavailable,
		cause:     "this node has too many " + what + " in flight; try again shortly",
		retrySoon: true,
	}
}

// refusalAs gives an Admin's Refusal a status, and leaves other errors alone.
func refusalAs(status int, err error) error {
	if refusal, ok := errors.AsType[admin.Refusal](err); ok {
		return refuse(status, "%s", refusal)
	}
	return err
}

func statusOf(reason coordinator.Reason) int {
	switch reason {
	case coordinator.DiskFull:
		return http.StatusInsufficientStorage
	case coordinator.TooManySiblings:
		return http.StatusConflict
	case coordinator.BadContext:
		return http.StatusBadRequest
	case coordinator.ConditionFailed:
		return http.StatusPreconditionFailed
	case coordinator.NotFound:
		return http.StatusNotFound
	default:
		return http.StatusServiceUnavailable
	}
}

// failure gives err its status, and logs it if the node is at fault. An error of
// no known kind proves nothing about the outcome.
func (c *call) failure(err error) *failure {
	f := &failure{status: http.StatusServiceUnavailable, cause: err.Error(), mayHaveApplied: true}
	if own, ok := errors.AsType[*failure](err); ok {
		f = own
	} else if failed, ok := errors.AsType[*coordinator.Error](err); ok {
		f.status, f.mayHaveApplied, f.chain = statusOf(failed.Reason), failed.MayHaveApplied, failed.Chain
		f.retrySoon, f.sloppy = failed.Reason == coordinator.Overloaded, failed.Sloppy
	}
	if f.status >= http.StatusInternalServerError {
		c.Log.DebugContext(c.r.Context(), "request failed",
			"request", c.id.String(), "method", c.r.Method, "status", f.status, "cause", f.cause)
	}
	return f
}

func (f *failure) outcome() api.Outcome {
	if f.mayHaveApplied {
		return api.Unknown
	}
	return api.NotApplied
}

func (c *call) fail(err error) {
	f := c.failure(err)
	c.setChain(f.chain)
	c.setSloppy(f.sloppy)
	if c.r.Method != http.MethodGet && c.r.Method != http.MethodHead {
		c.header.set("X-Kvd-Outcome", string(f.outcome()))
	}
	if f.retrySoon {
		c.header.set("Retry-After", "1")
	}
	c.send(f.status, plainText, []byte(f.cause+"\n"))
}

func (c *call) setChain(chain []string) {
	if len(chain) > 0 {
		c.header.set("X-Kvd-Chain", strings.Join(chain, ", "))
	}
}

func (c *call) setSloppy(sloppy bool) {
	if sloppy {
		c.header.set("X-Kvd-Sloppy", "true")
	}
}
