package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/screen"
)

const (
	// stallAfter is how long a reason must hold before it is shown, since every move has brief ones.
	stallAfter = time.Second

	firstLineAfter = time.Second
	longestGap     = time.Minute
)

// A lineThrottle spaces lines of progress at doubling intervals, so that hours of work do not flood a log.
type lineThrottle struct {
	last time.Time
	gap  time.Duration
}

func newLineThrottle() lineThrottle { return lineThrottle{time.Now(), firstLineAfter} }

// allow reports whether a line is due, and if so takes it as printed.
func (t *lineThrottle) allow() bool {
	if time.Since(t.last) < t.gap {
		return false
	}
	t.last, t.gap = time.Now(), min(2*t.gap, longestGap)
	return true
}

// A progress shows a move on stderr while a command waits for it: as a bar on a terminal, and
// otherwise as lines. It ignores errors in drawing, which are no reason to stop waiting.
type progress struct {
	p      *process
	bar    *progressbar.ProgressBar
	lines  lineThrottle
	stalls map[string]stall
}

// A stall is one reason for which the move is waiting.
type stall struct {
	since    time.Time
	reported bool
}

func newProgress(p *process) *progress {
	shown := &progress{p: p, lines: newLineThrottle()}
	if isTerminal(p.stderr) {
		// The node's rate and estimate are used, as it has seen the whole move.
		shown.bar = progressbar.NewOptions(100,
			progressbar.OptionSetWriter(p.stderr), progressbar.OptionSetWidth(15), progressbar.OptionShowDescriptionAtLineEnd(),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
		)
	}
	return shown
}

func (g *progress) show(m admin.Move) {
	if g.bar == nil && g.lines.allow() {
		g.p.notef("Moving: %s", describeMove(m))
	}
	g.reportStalls(m.WaitingFor)
	if g.bar != nil {
		g.bar.Describe(describeMove(m))
		// The library never redraws a full bar, and the move is not over with its last copy.
		_ = g.bar.Set(min(99, 100*m.CopiesDone/max(m.Copies, 1)))
	}
}

// reportStalls prints each reason once, when it has held for stallAfter without a break.
func (g *progress) reportStalls(reasons []string) {
	current := map[string]stall{}
	for _, reason := range reasons {
		s := cmp.Or(g.stalls[reason], stall{since: time.Now()})
		if !s.reported && time.Since(s.since) >= stallAfter {
			g.clear()
			g.p.notef("Waiting: %s", screen.Text(reason))
			s.reported = true
		}
		current[reason] = s
	}
	g.stalls = current
}

func (g *progress) clear() {
	if g.bar != nil {
		_ = g.bar.Clear()
	}
}

func describeMove(m admin.Move) string {
	if m.Copies == 0 {
		return "no copies left to make"
	}
	text := fmt.Sprintf("%d/%d copies, %s", m.CopiesDone, m.Copies, screen.Bytes(m.Bytes))
	if m.BytesPerSecond > 0 {
		text += fmt.Sprintf(" at %s/s", screen.Bytes(m.BytesPerSecond))
	}
	if m.SecondsLeft > 0 {
		text += fmt.Sprintf(", %s left", time.Duration(m.SecondsLeft)*time.Second)
	}
	return text
}
