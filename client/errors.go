package client

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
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

// ErrDenied says that the token is missing, unknown or revoked (Error.Status is
// 401), or has too few rights (403). An error matches it beside its outcome.
var ErrDenied = errors.New("access denied")

// maxCauseBytes cuts short what a proxy may send in place of a node's sentence.
const maxCauseBytes = 1 << 10

// An Error is a failed call, with the details of its last try.
type Error struct {
	// Status is the HTTP status, or 0 if there was no answer.
	Status int
	// RequestID finds the request in the nodes' logs. It may be empty.
	RequestID string

	doing   string
	cause   error
	outcome error // one of the sentinels, or nil
}

// Error says what failed, why, and what is known of the outcome.
func (e *Error) Error() string {
	if e.outcome == nil || errors.Is(e.outcome, ErrNotFound) {
		return fmt.Sprintf("cannot %s: %v", e.doing, e.cause)
	}
	return fmt.Sprintf("cannot %s (%v): %v", e.doing, e.outcome, e.cause)
}

// Is reports whether target is the sentinel for this error's outcome, or ErrDenied for a refused token.
func (e *Error) Is(target error) bool {
	if target == ErrDenied {
		return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
	}
	return e.outcome != nil && e.outcome == target
}

// Unwrap returns the cause, such as the error of the call's context.
func (e *Error) Unwrap() error { return e.cause }

// A history is what the failed tries of one operation add up to.
type history struct {
	last      Error
	transient bool // the last failure may pass
	absent    bool // the last failure is a node's word that the key has no value
	doubtful  bool // some try may have been applied
}

// refuse records a failure found before anything was sent.
func (h *history) refuse(cause error) { *h = history{last: Error{cause: cause}} }

// failedWhole records a request that failed as a whole.
func (h *history) failedWhole(a failover.Answer) {
	h.absent, h.doubtful = false, h.doubtful || a.Unheard
	if a.Err != nil {
		h.last, h.transient = Error{cause: a.Err}, true
		return
	}
	h.last, h.transient = Error{Status: a.Status, RequestID: a.Header.Get("X-Request-Id")}, failover.Transient(a.Status)
	// A node that has been away does not know the newest tokens yet.
	h.transient = h.transient || a.Status == http.StatusUnauthorized && a.Others
	switch outcome := api.Outcome(a.Header.Get("X-Kvd-Outcome")); {
	case outcome != "":
		h.doubtful = h.doubtful || outcome != api.NotApplied
	case a.Status/100 != 4: // a proxy, which may have passed the request on
		h.doubtful = true
	}
	h.last.cause = fmt.Errorf("%s does not answer as a kvd node: %d %s", a.Node, a.Status, http.StatusText(a.Status))
	sentence := strings.TrimSpace(string(a.Body[:min(len(a.Body), maxCauseBytes)]))
	switch {
	case failover.NeedsHTTPS(a.Status, a.Body):
		h.last.cause = fmt.Errorf("%s refused the request: %w", a.Node, failover.ErrNeedsHTTPS)
	case a.Status < http.StatusBadRequest || sentence == "" || !strings.HasPrefix(a.Header.Get("Content-Type"), "text/plain"):
	case h.last.RequestID == "": // from whatever stands in front of the API
		h.last.cause = fmt.Errorf("%s answered %d: %s", a.Node, a.Status, sentence)
	default:
		h.last.cause = errors.New(sentence)
	}
}

// failedInBatch records an operation's own failure.
func (h *history) failedInBatch(a failover.Answer, r api.Result) {
	h.last = Error{Status: r.Status, RequestID: r.Request, cause: errors.New(r.Error)}
	h.transient, h.doubtful = failover.Transient(r.Status), h.doubtful || a.Unheard || r.Outcome != api.NotApplied
	// A missing bucket type is a 404 too.
	h.absent = r.Status == http.StatusNotFound && r.Error == "not found"
}

// interrupt records why there will be no more tries, if that is the caller's doing.
func (h *history) interrupt(cause error) {
	switch {
	case cause == nil || errors.Is(h.last.cause, cause):
	case h.last.cause == nil:
		h.last.cause = cause
	default:
		h.last.cause = fmt.Errorf("%w, after: %w", cause, h.last.cause)
	}
}

func (h *history) err(doing string, write bool) *Error {
	e := h.last
	e.doing = doing
	switch {
	case write && h.doubtful:
		e.outcome = ErrUnknown
	case h.absent:
		e.outcome = ErrNotFound
	case write:
		e.outcome = ErrNotApplied
	}
	return &e
}

// notApplied returns the error of a write that was not sent, because the read before it failed.
func notApplied(read error) error {
	if e, ok := errors.AsType[*Error](read); ok && e.outcome == nil {
		e.outcome = ErrNotApplied
	}
	return read
}
