package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/screen"
)

const (
	// stallAfter is how long a reason must hold before it is news: every move has brief ones.
	stallAfter = time.Second

	// Plain lines come at doubling intervals, so that a move of hours does not flood a log.
	firstLineAfter = time.Second
	longestGap     = time.Minute
)

// A progress shows a move on stderr while a command waits for it.
type progress interface {
	show(admin.Move)
	close()
}

func newProgress(p *process) progress {
	if !isTerminal(p.stderr) {
		return &lineProgress{p: p, last: time.Now(), gap: firstLineAfter}
	}
	// The node's rate and estimate are used, as it has seen the whole move.
	return &barProgress{p: p, bar: progressbar.NewOptions(100,
		progressbar.OptionSetWriter(p.stderr), progressbar.OptionSetWidth(15), progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
	)}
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

// stalls picks out the reasons for waiting that have lasted, each once.
type stalls map[string]stall

type stall struct {
	since time.Time
	told  bool
}

func (s *stalls) news(reasons []string) string {
	var lines []string
	current := stalls{}
	for _, reason := range reasons {
		known, ok := (*s)[reason]
		if !ok {
			known.since = time.Now()
		}
		if !known.told && time.Since(known.since) >= stallAfter {
			lines, known.told = append(lines, "Waiting: "+screen.Text(reason)), true
		}
		current[reason] = known
	}
	*s = current
	return strings.Join(lines, "\n")
}

type lineProgress struct {
	p      *process
	stalls stalls
	last   time.Time
	gap    time.Duration
}

func (l *lineProgress) show(m admin.Move) {
	if time.Since(l.last) >= l.gap {
		l.p.notef("Moving: %s", describeMove(m))
		l.last, l.gap = time.Now(), min(2*l.gap, longestGap)
	}
	if news := l.stalls.news(m.WaitingFor); news != "" {
		l.p.notef("%s", news)
	}
}

func (*lineProgress) close() {}

// A barProgress ignores errors in drawing, which are no reason to stop waiting.
type barProgress struct {
	p      *process
	stalls stalls
	bar    *progressbar.ProgressBar
}

func (b *barProgress) show(m admin.Move) {
	if news := b.stalls.news(m.WaitingFor); news != "" {
		_ = b.bar.Clear()
		b.p.notef("%s", news)
	}
	b.bar.Describe(describeMove(m))
	// A full bar is never drawn again, and the move is not over with its last copy.
	_ = b.bar.Set(min(99, 100*m.CopiesDone/max(m.Copies, 1)))
}

func (b *barProgress) close() { _ = b.bar.Clear() }
