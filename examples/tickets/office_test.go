package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

func TestNamesAreUniqueAndTheStockStopsAtZero(t *testing.T) {
	cluster := kvdtest.New(t, 3, kvdtest.WithConfig(func(_ int, cfg *kvd.Config) { cfg.Partitions = 4 }))
	// race runs the program n times at once, through all running nodes, and returns what the successful runs printed.
	race := func(n int, refusal error, args ...string) (printed []string) {
		var mu sync.Mutex
		var runs sync.WaitGroup
		urls := cluster.URLs()
		for i := range n {
			runs.Go(func() {
				var out strings.Builder
				err := run(t.Context(), []string{urls[i%len(urls)]}, args, &out)
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					printed = append(printed, out.String())
				} else if !errors.Is(err, refusal) {
					t.Errorf("%v: %v", args, err)
				}
			})
		}
		runs.Wait()
		slices.Sort(printed)
		return printed
	}

	if winners := len(race(10, errNameTaken, "signup", "ada", "ada@example.com")); winners != 1 {
		t.Fatalf("%d users have the name", winners)
	}
	if got := race(2, nil, "stock", "concert", "5"); !slices.Equal(got, []string{"10 left\n", "5 left\n"}) {
		t.Fatalf("two deliveries of 5 print %q", got)
	}
	if err := run(t.Context(), cluster.URLs(), []string{"buy", "alan", "concert", "1"}, io.Discard); !errors.Is(err, client.ErrNotFound) {
		t.Fatalf("a stranger's purchase gave %v", err)
	}

	cluster.Crash(2)
	var want []string
	for left := range 10 {
		want = append(want, fmt.Sprintln(left, "left"))
	}
	if got := race(30, errSoldOut, "buy", "ada", "concert", "1"); !slices.Equal(got, want) {
		t.Fatalf("30 attempts to buy one of 10 tickets print %q", got)
	}
}
