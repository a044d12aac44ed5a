package transport

import (
	"log/slog"
	"maps"
	"sync"
	"time"
)

const (
	warnInterval = time.Minute
	// maxWarnings is how many different reasons are logged in one warnInterval.
	maxWarnings = 32
)

// warnings logs each reason rarely, because a refused peer retries for ever.
type warnings struct {
	log *slog.Logger

	mu     sync.Mutex
	logged map[string]time.Time
}

func (w *warnings) warn(message, reason string, attrs ...slog.Attr) {
	w.mu.Lock()
	maps.DeleteFunc(w.logged, func(_ string, at time.Time) bool { return time.Since(at) >= warnInterval })
	_, seen := w.logged[reason]
	fresh := !seen && len(w.logged) < maxWarnings
	if fresh {
		w.logged[reason] = time.Now()
	}
	w.mu.Unlock()
	if fresh {
		slog.New(w.log.Handler().WithAttrs(attrs)).Warn(message, "reason", reason)
	}
}
