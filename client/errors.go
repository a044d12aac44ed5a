package client

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

// An error of a write matches exactly one of these, by errors.Is. An error of a
// read matches ErrNotFound or none: "cannot tell" is never "not found".
var (
	// ErrNotFound says that the key holds no value.
	ErrNotFound = errors.New("not found")
	// ErrNotApplied says that the write changed nothing, and never will: every try was refused, or never sent.
	ErrNotApplied = errors.New("not applied")
	// ErrUnknown says that the write may have taken effect, or may yet.
	ErrUnknown = errors.New("outcome unknown")
)

// ErrConflict says that a write's condition does not hold, or that Apply would remove
// what the value lacks. An error matches it beside ErrNotApplied.
var ErrConflict = errors.New("conflict")

// ErrDenied says that the token is missing, unknown or revoked (Error.Status is
// 401), or has too few rights (403). An error matches it beside its outcome.
var ErrDenied = errors.New("access denied")

// An Error is a failed call, with the details of its last try.
type Error struct {
	// Status is the HTTP status, or 0 if there was no answer. An embedded node's client gives the same numbers.
	Status int
	// RequestID finds the request in the nodes' logs. It may be empty.
	RequestID string

	action   string
	cause    error
	outcome  error // one of the sentinels, or nil
	conflict bool
}

// Error says what failed, why, and what is known of the outcome.
func (e *Error) Error() string {
	if e.outcome == nil || errors.Is(e.outcome, ErrNotFound) {
		return fmt.Sprintf("cannot %s: %v", e.action, e.cause)
	}
	return fmt.Sprintf("cannot %s (%v): %v", e.action, e.outcome, e.cause)
}

// Is reports whether target is the sentinel for this error's outcome, or the one for its cause: ErrDenied, ErrConflict or ErrGone.
func (e *Error) Is(target error) bool {
	if target == ErrDenied {
		return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
	}
	if target == ErrGone {
		return e.Status == http.StatusGone
	}
	if target == ErrConflict {
		return e.conflict
	}
	return e.outcome != nil && e.outcome == target
}

// Unwrap returns the cause, such as the error of the call's context.
func (e *Error) Unwrap() error { return e.cause }

// A history is what the failed tries of one operation add up to.
type history struct {
	last backend.Failure
	// notFound says that the last failure is a node's word that the key has no value.
	notFound bool
	// conflict says that it is a node's word that the condition does not hold.
	conflict bool
	// mayHaveApplied stays true once any try may have taken effect. A try that times
	// out and a second that is refused thus add up to ErrUnknown, not ErrNotApplied.
	mayHaveApplied bool
}

func (h *history) add(f backend.Failure) {
	*h = history{last: f, mayHaveApplied: h.mayHaveApplied || f.MayHaveApplied}
}

// addResult records the failure of one operation in a batch.
func (h *history) addResult(op *Op, r api.Result) {
	h.add(backend.Failure{
		Cause: errors.New(r.Error), Status: r.Status, RequestID: r.Request,
		Transient: failover.Transient(r.Status), MayHaveApplied: r.Outcome != api.NotApplied,
	})
	h.notFound = r.Status == http.StatusNotFound && r.Error == "not found" // a missing bucket type is a 404 too
	h.conflict = r.Status == http.StatusPreconditionFailed
	if h.conflict && op.conditional() {
		h.last.Cause = op.unmetCondition()
	}
	// The key's owners agree on one verdict for all tries of a conditional write. So a
	// refusal also says that no earlier try has taken effect, and that none will.
	if op.conditional() && (h.conflict || h.notFound || r.Status == http.StatusConflict) {
		h.mayHaveApplied = false
	}
}

// interrupt records why there will be no more tries, if the caller's context has ended.
func (h *history) interrupt(cause error) {
	switch {
	case cause == nil || errors.Is(h.last.Cause, cause):
	case h.last.Cause == nil:
		h.last.Cause = cause
	default:
		h.last.Cause = fmt.Errorf("%w, after: %w", cause, h.last.Cause)
	}
}

func (h *history) err(action string, write bool) *Error {
	e := &Error{Status: h.last.Status, RequestID: h.last.RequestID, action: action, cause: h.last.Cause, conflict: h.conflict}
	switch {
	case write && h.mayHaveApplied:
		e.outcome = ErrUnknown
	case h.notFound:
		e.outcome = ErrNotFound
	case write:
		e.outcome = ErrNotApplied
	}
	return e
}

// notApplied returns the error of a write that was not sent, because the read before it failed.
func notApplied(read error) error {
	if e, ok := errors.AsType[*Error](read); ok && e.outcome == nil {
		e.outcome = ErrNotApplied
	}
	return read
}
