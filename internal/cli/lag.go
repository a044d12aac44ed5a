package cli

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kvd/kvd/internal/cli/mirror"
	"github.com/kvd/kvd/internal/cli/screen"
)

// lagLineEvery is how often a mirror repeats its status to a person or a log. A change of its state shows at once.
const lagLineEvery = 10 * time.Second

// A lagGauge shows how a mirror is doing. It keeps its own time, so that the lag grows while the mirror is stuck in a call.
type lagGauge struct {
	p       *process
	asJSON  bool
	explain func(error) error
	stop    chan struct{}
	ticking sync.WaitGroup

	mu sync.Mutex
	// latest is nil until the mirror has accepted its target.
	latest *mirror.Status
}

type mirrorState string

const (
	mirrorComparing mirrorState = "comparing"
	mirrorFollowing mirrorState = "following"
	mirrorStalled   mirrorState = "stalled"
)

type mirrorStatus struct {
	State mirrorState `json:"state"`
	AsOf  time.Time   `json:"as_of,omitzero"`
	// Lag is nil until the first copy is whole.
	Lag      *float64 `json:"lag_seconds,omitempty"`
	Written  int64    `json:"written"`
	Deleted  int64    `json:"deleted"`
	Repaired int64    `json:"repaired"`
	Refused  int      `json:"refused"`
	Error    string   `json:"error,omitempty"`
}

func startLagGauge(p *process, asJSON bool, explain func(error) error) *lagGauge {
	g := &lagGauge{p: p, asJSON: asJSON, explain: explain, stop: make(chan struct{})}
	every := lagLineEvery
	if asJSON {
		every = time.Second
	}
	g.ticking.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				g.show()
			case <-g.stop:
				g.show()
				return
			}
		}
	})
	return g
}

// close shows the status a last time.
func (g *lagGauge) close() {
	close(g.stop)
	g.ticking.Wait()
}

func (g *lagGauge) Status(s mirror.Status) {
	g.mu.Lock()
	changed := g.latest == nil || stateOf(*g.latest) != stateOf(s)
	g.latest = &s
	g.mu.Unlock()
	if changed {
		g.show()
	}
}

func (g *lagGauge) Note(text string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.p.notef("%s", screen.Text(text))
}

func stateOf(s mirror.Status) mirrorState {
	switch {
	case s.Failure != nil:
		return mirrorStalled
	case s.Comparing:
		return mirrorComparing
	}
	return mirrorFollowing
}

func (g *lagGauge) show() {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.latest
	if s == nil {
		return
	}
	status := mirrorStatus{State: stateOf(*s), AsOf: s.AsOf.UTC(), Written: s.Written, Deleted: s.Deleted, Repaired: s.Repaired, Refused: s.Refused}
	if !s.AsOf.IsZero() {
		status.Lag = new(max(0, time.Since(s.AsOf)).Round(time.Millisecond).Seconds())
	}
	if s.Failure != nil {
		status.Error = errorText(g.explain(s.Failure))
	}
	if g.asJSON {
		_ = printLine(g.p, status) // the output remembers a failure, which is no reason to stop mirroring
	} else {
		g.p.notef("%s", status)
	}
}

func (s mirrorStatus) String() string {
	lag := "no whole copy yet"
	if s.Lag != nil {
		lag = "lag " + time.Duration(*s.Lag*float64(time.Second)).Round(100*time.Millisecond).String()
	}
	parts := []string{lag, humanize.Comma(s.Written) + " written", humanize.Comma(s.Deleted) + " deleted"}
	if s.Repaired > 0 {
		parts = append(parts, humanize.Comma(s.Repaired)+" repaired")
	}
	if s.Refused > 0 {
		parts = append(parts, screen.Count(s.Refused, "key")+" refused by the target")
	}
	line := fmt.Sprintf("%s: %s", s.State, strings.Join(parts, ", "))
	if s.Error != "" {
		line += "; " + s.Error
	}
	return line
}
