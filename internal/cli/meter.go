package cli

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/kvd/kvd/internal/cli/screen"
)

// A keyMeter shows a bulk job's progress on stderr: a bar if drawn, and otherwise
// lines at growing intervals. It ignores errors in drawing, which are no reason to stop.
type keyMeter struct {
	p     *process
	drawn bool
	bar   *progressbar.ProgressBar

	stage       string
	done, total int64
	lines       lineThrottle
}

func newKeyMeter(p *process, drawn bool) *keyMeter {
	return &keyMeter{p: p, drawn: drawn, lines: newLineThrottle()}
}

func (m *keyMeter) Stage(name string, keys int64) {
	m.close()
	m.stage, m.done, m.total = screen.Text(name), 0, keys
	if m.drawn && keys != 0 {
		m.bar = progressbar.NewOptions64(keys,
			progressbar.OptionSetWriter(m.p.stderr), progressbar.OptionSetDescription(m.stage), progressbar.OptionSetWidth(15),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("keys"),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish(),
		)
	}
}

func (m *keyMeter) Advance(keys int) {
	m.done += int64(keys)
	if m.bar != nil {
		_ = m.bar.Add(keys)
	}
	if m.drawn || !m.lines.allow() {
		return
	}
	if m.total < 0 {
		m.p.notef("%s: %s", m.stage, screen.Count(m.done, "key"))
	} else {
		m.p.notef("%s: %s of %s", m.stage, humanize.Comma(m.done), screen.Count(m.total, "key"))
	}
}

func (m *keyMeter) Note(text string) {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
	m.p.notef("%s", screen.Text(text))
}

func (m *keyMeter) close() {
	if m.bar != nil {
		_ = m.bar.Clear()
		m.bar = nil
	}
}
