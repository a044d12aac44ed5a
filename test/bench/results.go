package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kvd/kvd/internal/cli/load"
)

const (
	rateUnit = "keys/s"
	// The CPU that a key costs, in µs: in the servers, in the load generator, and in both.
	serverUnit, clientUnit, cpuUnit = "server us/key", "client us/key", "all us/key"
)

// A row is one line of the report.
type row struct{ workload, system string }

// A series is one figure, with a value from each round.
type series struct {
	row
	unit   string
	values []float64
}

func (s *series) median() float64 {
	sorted := slices.Sorted(slices.Values(s.values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

type results []*series

func (r results) find(at row, unit string) *series {
	for _, s := range r {
		if s.row == at && s.unit == unit {
			return s
		}
	}
	return nil
}

func (r *results) add(workload, unit, system string, value float64) {
	s := r.find(row{workload, system}, unit)
	if s == nil {
		s = &series{row: row{workload, system}, unit: unit}
		*r = append(*r, s)
	}
	s.values = append(s.values, value)
}

// compare adds a line to the table of ratios. More rate is better for the first row, and so is less CPU.
func (r *results) compare(above, below row) {
	at := row{"ratios", fmt.Sprintf("%s %s / %s %s", above.system, above.workload, below.system, below.workload)}
	for _, unit := range []string{rateUnit, serverUnit, cpuUnit} {
		r.divide(above, below, unit, at, unit)
	}
}

// divide records the ratio of two rows' figures in each round, if both were measured.
func (r *results) divide(above, below row, unit string, at row, name string) {
	a, b := r.find(above, unit), r.find(below, unit)
	if a == nil || b == nil {
		return
	}
	for round := range min(len(a.values), len(b.values)) {
		r.add(at.workload, name, at.system, a.values[round]/b.values[round])
	}
}

// print gives each workload a table, with a line for each system, or if there is only one, for each figure.
// A figure is the median of the rounds, and their least and greatest.
func (r results) print(to io.Writer) {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	for _, workload := range r.distinct(func(s *series) string { return s.workload }) {
		own := slices.DeleteFunc(slices.Clone(r), func(s *series) bool { return s.workload != workload })
		units, systems := own.distinct(func(s *series) string { return s.unit }), own.distinct(func(s *series) string { return s.system })
		if len(systems) == 1 {
			_, _ = fmt.Fprintf(table, "\n%s\t%s\n", workload, systems[0])
			for _, s := range own {
				_, _ = fmt.Fprintf(table, "  %s\t%s\n", s.unit, s)
			}
			continue
		}
		_, _ = fmt.Fprintf(table, "\n%s\t%s\n", workload, strings.Join(units, "\t"))
		for _, system := range systems {
			line := "  " + system
			for _, unit := range units {
				line += "\t" + own.find(row{workload, system}, unit).String()
			}
			_, _ = fmt.Fprintln(table, line)
		}
	}
	_ = table.Flush()
}

func (r results) distinct(name func(*series) string) (names []string) {
	for _, s := range r {
		if !slices.Contains(names, name(s)) {
			names = append(names, name(s))
		}
	}
	return names
}

func (s *series) String() string {
	switch {
	case s == nil:
		return ""
	case len(s.values) == 1:
		return number(s.values[0])
	}
	return fmt.Sprintf("%s (%s-%s)", number(s.median()), number(slices.Min(s.values)), number(slices.Max(s.values)))
}

func number(f float64) string {
	if f >= 100 {
		return fmt.Sprintf("%.0f", f)
	}
	return fmt.Sprintf("%.3g", f)
}

// A subject is a running system and the client that it is measured through.
type subject struct {
	system  string
	servers servers
	store   load.Store
}

// measure runs one workload, records its figures, and returns its keys per second.
func (l *lab) measure(ctx context.Context, s subject, workload string, plan load.Plan) float64 {
	runtime.GC() // so that no workload pays for the garbage of the last
	before, ownBefore := s.servers.usage(), ownCPUSeconds()
	report := load.Run(ctx, s.store, plan)
	server, client := s.servers.usage().cpuSeconds-before.cpuSeconds, ownCPUSeconds()-ownBefore
	rate := report.Gets.KeysPerSecond + report.Puts.KeysPerSecond
	millions := rate * report.Seconds / 1e6
	l.results.add(workload, rateUnit, s.system, rate)
	l.results.add(workload, "p99 ms", s.system, max(report.Gets.P99, report.Puts.P99))
	if g, ok := s.store.(goStore); !ok || !g.embedded { // an embedded node's CPU cannot be told from its clients'
		l.results.add(workload, serverUnit, s.system, server/millions)
		l.results.add(workload, clientUnit, s.system, client/millions)
	}
	l.results.add(workload, cpuUnit, s.system, (server+client)/millions)
	if failed := report.Gets.Failed + report.Puts.Failed; failed > 0 {
		l.results.add(workload, "failed", s.system, float64(failed))
		log.Printf("%s: %d failed: %s%s", workload, failed, report.Gets.FirstError, report.Puts.FirstError)
	}
	return rate
}
