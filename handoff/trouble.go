package handoff

import (
	"log/slog"
	"time"
)

const (
	// A job's failures are worth a warning once they have lasted for troubleAfter, which
	// a member's restart does not, and then again after every troubleEvery.
	troubleAfter = 30 * time.Second
	troubleEvery = 5 * time.Minute
)

// A trouble logs the failures of one job that keeps trying.
type trouble struct {
	log     *slog.Logger
	message string
	// warnAt is when the next failure is a warning. It is zero while the job succeeds.
	warnAt time.Time
}

// note takes the outcome of a try.
func (t *trouble) note(err error) {
	now := time.Now()
	switch {
	case err == nil:
		t.warnAt = time.Time{}
		return
	case t.warnAt.IsZero():
		t.warnAt = now.Add(troubleAfter)
	case !now.Before(t.warnAt):
		t.warnAt = now.Add(troubleEvery)
		t.log.Warn(t.message, "err", err)
		return
	}
	t.log.Debug(t.message, "err", err)
}
