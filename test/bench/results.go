package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"slices"
	"text/tabwriter"

	"github.com/kvd/kvd/internal/cli/load"
)

// A series is one figure, with a value from each round.
type series struct {
	workload, unit, system string
	values                 []float64
}

func (s *series) median() float64 {
	sorted := slices.Sorted(slices.Values(s.values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

type results []*series

func (r results) find(workload, unit, system string) *series {
	for _, s := range r {
		if s.workload == workload && s.unit == unit && s.system == system {
			return s
		}
	}
	return nil
}

func (r *results) add(workload, unit, system string, value float64) {
	s := r.find(workload, unit, system)
	if s == nil {
		s = &series{workload: workload, unit: unit, system: system}
		*r = append(*r, s)
	}
	s.values = append(s.values, value)
}

// print gives each of kvd's figures a row: the median of the rounds, and their least and greatest.
func (r results) print(to io.Writer) {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "WORKLOAD\tFIGURE\tKVD\tETCD\tCEILING\tKVD/ETCD")
	done := map[[2]string]bool{}
	for _, s := range r {
		if done[[2]string{s.workload, s.unit}] {
			continue
		}
		done[[2]string{s.workload, s.unit}] = true
		kvd, etcd, ratio := r.find(s.workload, s.unit, "kvd"), r.find(s.workload, s.unit, "etcd"), ""
		if kvd != nil && etcd != nil && etcd.median() > 0 {
			ratio = number(kvd.median() / etcd.median())
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", s.workload, s.unit, kvd, etcd, r.find(s.workload, s.unit, "ceiling"), ratio)
	}
	_ = table.Flush()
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
	before := s.servers.usage()
	report := load.Run(ctx, s.store, plan)
	rate := report.Gets.KeysPerSecond + report.Puts.KeysPerSecond
	l.results.add(workload, "keys/s", s.system, rate)
	l.results.add(workload, "p99 ms", s.system, max(report.Gets.P99, report.Puts.P99))
	l.results.add(workload, "server CPU us/key", s.system, 1e6*(s.servers.usage().cpuSeconds-before.cpuSeconds)/(rate*report.Seconds))
	if failed := report.Gets.Failed + report.Puts.Failed; failed > 0 {
		l.results.add(workload, "failed", s.system, float64(failed))
		log.Printf("%s: %d failed: %s%s", workload, failed, report.Gets.FirstError, report.Puts.FirstError)
	}
	return rate
}
