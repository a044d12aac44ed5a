package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"time"
)

// A trial runs some workloads against builds of kvd in turn, to show what a change brings.
type trial struct {
	workloads []workload
	builds    []string
	// profiles is a directory, or empty.
	profiles string
}

func (l *lab) try(ctx context.Context, t trial, rounds int) error {
	for round := range rounds {
		for i := range t.builds {
			l.kvd = t.builds[(round+i)%len(t.builds)] // so that none is always first
			err := l.sit(ctx, t.workloads, func(c *kvdCluster, w workload) error {
				profiled := make(chan error, 1)
				go func() { profiled <- t.profile(ctx, c, w) }()
				return errors.Join(c.measure(ctx, w, row{w.String(), l.kvd}), <-profiled)
			})
			if err != nil {
				return fmt.Errorf("%s: %w", l.kvd, err)
			}
		}
	}
	for _, w := range t.workloads {
		for _, build := range t.builds[1:] {
			l.results.compare(row{w.String(), build}, row{w.String(), t.builds[0]})
		}
	}
	return nil
}

// profile samples the first node and the load generator for the length of a workload.
func (t trial) profile(ctx context.Context, c *kvdCluster, w workload) error {
	if t.profiles == "" {
		return nil
	}
	var own bytes.Buffer
	if err := pprof.StartCPUProfile(&own); err != nil {
		return err
	}
	node, err := c.call(ctx, 0, http.MethodGet, fmt.Sprintf("/debug/pprof/profile?seconds=%d", max(1, c.lab.plan(w.mix).Duration/time.Second)), "")
	pprof.StopCPUProfile()
	if err != nil {
		return err
	}
	name := filepath.Join(t.profiles, filepath.Base(c.lab.kvd)+"-"+strings.ReplaceAll(w.String(), "/", "-"))
	return errors.Join(os.WriteFile(name+".pprof", node, 0o600), os.WriteFile(name+"-clients.pprof", own.Bytes(), 0o600))
}
