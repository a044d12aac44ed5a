//go:build unix

package chaos

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

//go:embed testdata/report.html
var reportPage string

// The chart, in the units of its SVG. Latency is on a log scale from 0.1 ms to 10 s.
const (
	chartWidth, chartHeight = 1000, 250
	decades                 = 5
	laneHeight              = 22
	timeSlices              = 200
	listedFailures          = 200
)

type summary struct {
	Requests, Failed  int
	Median, P99, Most time.Duration
}

// summarize takes the latencies of the requests that succeeded.
func summarize(ops []history.Op) summary {
	var latencies []time.Duration
	for _, op := range ops {
		if succeeded(op) {
			latencies = append(latencies, op.Latency().Round(10*time.Microsecond))
		}
	}
	slices.Sort(latencies)
	s := summary{Requests: len(ops), Failed: len(ops) - len(latencies)}
	if n := len(latencies); n > 0 {
		s.Median, s.P99, s.Most = latencies[n/2], latencies[n*99/100], latencies[n-1]
	}
	return s
}

func (s summary) String() string {
	return fmt.Sprintf("%d requests, %d failed; median %v, p99 %v, most %v", s.Requests, s.Failed, s.Median, s.P99, s.Most)
}

// A mark is a labelled place on the chart.
type mark struct {
	X, Y, Width float64
	Class, Text string
}

type chart struct {
	Height                        int
	Median, Slowest               string // points of a polyline
	Latencies, Times, Lanes, Bars []mark
}

func drawChart(ops []history.Op, events []event, length time.Duration) (c chart) {
	x := func(at time.Duration) float64 { return math.Round(10*chartWidth*float64(at)/float64(length)) / 10 }
	y := func(latency time.Duration) float64 {
		decade := math.Log10(float64(latency) / float64(100*time.Microsecond))
		return math.Round(chartHeight * (1 - min(max(decade/decades, 0), 1)))
	}
	for latency := 100 * time.Microsecond; latency <= 10*time.Second; latency *= 10 {
		c.Latencies = append(c.Latencies, mark{Y: y(latency), Text: latency.String()})
	}
	for at := time.Duration(0); at < length; at += max(time.Second, (length / 8).Round(time.Second)) {
		c.Times = append(c.Times, mark{X: x(at), Text: at.String()})
	}
	bar := func(lane string, start, end time.Duration, text string) {
		i := slices.IndexFunc(c.Lanes, func(m mark) bool { return m.Text == lane })
		if i < 0 {
			i = len(c.Lanes)
			c.Lanes = append(c.Lanes, mark{Y: float64(chartHeight + 30 + i*laneHeight), Text: lane})
		}
		c.Bars = append(c.Bars, mark{X: x(start), Y: c.Lanes[i].Y, Width: max(1, x(end-start)), Class: lane, Text: text})
	}
	for _, e := range events {
		bar(e.Kind, e.Start, e.End, fmt.Sprintf("%s %s, for %v", e.Kind, e.Detail, (e.End-e.Start).Round(time.Millisecond)))
	}
	sliced, step := make([][]history.Op, timeSlices), length/timeSlices+1
	for _, op := range ops {
		sliced[op.Start/step] = append(sliced[op.Start/step], op)
	}
	for i, some := range sliced {
		s, at := summarize(some), time.Duration(i)*step
		if s.Failed < s.Requests {
			c.Median += fmt.Sprintf("%v,%v ", x(at+step/2), y(s.Median))
			c.Slowest += fmt.Sprintf("%v,%v ", x(at+step/2), y(s.Most))
		}
		if s.Failed > 0 {
			bar("failures", at, at+step, fmt.Sprintf("%d of %d requests failed", s.Failed, s.Requests))
		}
	}
	c.Height = chartHeight + 50 + len(c.Lanes)*laneHeight
	return c
}

type finding struct{ Text, History, Picture string }

type report struct {
	Name, About string
	Seed        uint64
	Rounds      int
	Length      time.Duration
	Failed      bool
	ByKind      map[history.Kind]summary
	Chart       chart
	Findings    []finding
	Events      []event
	Failures    []history.Op
	Logs        []string
}

// writeReport makes a new directory in parent, and returns the path of the page in it.
func (tr *trial) writeReport(parent string, h history.History, violations []history.Violation) string {
	t, parent := tr.t, cmp.Or(parent, os.TempDir())
	must(t, os.MkdirAll(parent, 0o755))
	dir, err := os.MkdirTemp(parent, "kvd-"+tr.name+"-")
	must(t, err)
	save := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		return name
	}
	length, failed := tr.now(), failures(h.Ops)
	r := report{
		Name: tr.name, About: tr.about, Seed: tr.seed, Rounds: tr.rounds, Length: length.Round(time.Second),
		Failed: t.Failed() || len(violations) > 0, ByKind: map[history.Kind]summary{}, Failures: failed[:min(len(failed), listedFailures)],
		Events: slices.SortedFunc(slices.Values(tr.events), func(a, b event) int { return cmp.Compare(a.Start, b.Start) }),
	}
	r.Chart = drawChart(h.Ops, r.Events, length)
	for _, kind := range []history.Kind{history.Get, history.Put, history.Delete} {
		if s := summarize(slices.DeleteFunc(slices.Clone(h.Ops), func(op history.Op) bool { return op.Kind != kind })); s.Requests > 0 {
			r.ByKind[kind] = s
		}
	}
	for i, v := range violations {
		var lines, picture strings.Builder
		must(t, h.Print(&lines, v.Key))
		f := finding{Text: v.Error(), History: save(fmt.Sprintf("history-%d.txt", i), lines.String())}
		if h.Picture(&picture, v.Key) == nil { // only a register has one
			f.Picture = save(fmt.Sprintf("porcupine-%d.html", i), picture.String())
		}
		r.Findings = append(r.Findings, f)
	}
	for i, n := range tr.nodes {
		if r.Failed || i < len(tr.core) {
			r.Logs = append(r.Logs, save(n.name+".log", n.wholeLog()))
		}
	}
	var page strings.Builder
	must(t, template.Must(template.New("").Parse(reportPage)).Execute(&page, r))
	return filepath.Join(dir, save("index.html", page.String()))
}

func TestTheReportOfAViolationLinksToPorcupinesPicture(t *testing.T) {
	op := func(id int, kind history.Kind, write string, values ...string) history.Op {
		at := time.Duration(id) * time.Millisecond
		return history.Op{
			ID: id, Key: "<k>", Mode: history.Register, Kind: kind, Write: write, Values: values,
			Start: at, End: at + time.Microsecond, Outcome: history.OK, Majority: true,
		}
	}
	h := history.History{Ops: []history.Op{op(1, history.Put, "old"), op(2, history.Put, "new"), op(3, history.Get, "", "old")}}
	tr := &trial{cluster: &cluster{t: t}, name: "stale", run: &workload.Run{Began: time.Now().Add(-time.Second)}}
	path := tr.writeReport(t.TempDir(), h, h.Check())

	page, err := os.ReadFile(path)
	must(t, err)
	for _, want := range []string{"Failed", `href="porcupine-0.html"`, "&lt;k&gt;"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	picture, err := os.ReadFile(filepath.Join(filepath.Dir(path), "porcupine-0.html"))
	must(t, err)
	must(t, unless(strings.Contains(string(picture), "old"), "the picture lacks the stale value"))
}
