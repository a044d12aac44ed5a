package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"

	"github.com/kvd/kvd/internal/cli/load"
)

const (
	contenders = 16
	// keysPerClient gives 64 clients about as many keys as the other workloads have.
	keysPerClient = 150
)

// A swapper makes conditional puts. A version is kvd's ETag or etcd's revision, and is empty for a key that has no value.
type swapper interface {
	read(ctx context.Context, client int, key string) (value []byte, version string, err error)
	// swap returns the new version, or errConflict if the key has another than the given one.
	swap(ctx context.Context, client int, key, version string, value []byte) (string, error)
	// update uses the loop that the system's own Go client has for a read and a write.
	update(ctx context.Context, client int, key string, change func([]byte) []byte) error
}

var errConflict = errors.New("the key has another version")

func (l *lab) measureConditions(ctx context.Context) error {
	if err := l.measureKvdConditions(ctx); err != nil {
		return err
	}
	return l.measureEtcdConditions(ctx)
}

func (l *lab) measureKvdConditions(ctx context.Context) error {
	c, err := l.startKvd(ctx, 3, false)
	defer c.close()
	if err != nil {
		return err
	}
	all, err := newKvdSwapper(c.urls)
	defer all.close()
	if err != nil {
		return err
	}
	if err := l.compareConditions(ctx, "kvd", c.servers, all); err != nil {
		return err
	}
	// Each of three nodes owns every key, and is the first proposer for a third of them.
	others := *all
	others.urls = c.urls[1:]
	l.freeze(ctx, "conditional puts, one node freezes", "kvd", c.servers[0], newOwnKeys(&others, "frozen", l.usual().Clients))
	return ctx.Err()
}

func (l *lab) measureEtcdConditions(ctx context.Context) error {
	c, err := l.startEtcd(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	if err := l.compareConditions(ctx, "etcd", c.servers, c.clients); err != nil {
		return err
	}
	leader, followers, err := c.roles(ctx)
	if err != nil {
		return err
	}
	l.freeze(ctx, "conditional puts, one node freezes", "etcd", leader, newOwnKeys(followers, "frozen", l.usual().Clients))
	return ctx.Err()
}

func (l *lab) compareConditions(ctx context.Context, system string, started servers, s swapper) error {
	plan := l.usual()
	plan.Keys = keysPerClient
	l.measure(ctx, subject{system, started, newOwnKeys(s, "many", plan.Clients)}, "conditional puts, 64 clients", plan)
	plan.Clients = 1
	l.measure(ctx, subject{system, started, newOwnKeys(s, "one", plan.Clients)}, "conditional puts, 1 client", plan)
	return errors.Join(
		l.contend(ctx, "16 clients increment one key, get and swap", system, &counter{swapper: s, key: "swapped", update: swapLoop(s)}),
		l.contend(ctx, "16 clients increment one key, Update or STM", system, &counter{swapper: s, key: "updated", update: s.update}),
	)
}

// ownKeys is a load.Store whose puts are conditional. Each client has keys of its own and
// remembers their versions, so every condition should hold, and one that does not is a failure.
type ownKeys struct {
	swapper
	prefix   string
	versions []map[string]string
}

func newOwnKeys(s swapper, prefix string, clients int) ownKeys {
	o := ownKeys{swapper: s, prefix: prefix}
	for range clients {
		o.versions = append(o.versions, map[string]string{})
	}
	return o
}

func (o ownKeys) name(client int, key string) string {
	return o.prefix + "-" + strconv.Itoa(client) + "-" + key
}

// Get refreshes the version that the client remembers.
func (o ownKeys) Get(ctx context.Context, client int, keys []string) (err error) {
	_, o.versions[client][keys[0]], err = o.read(ctx, client, o.name(client, keys[0]))
	return err
}

func (o ownKeys) Put(ctx context.Context, client int, keys []string, values [][]byte) (err error) {
	versions, key := o.versions[client], keys[0]
	versions[key], err = o.swap(ctx, client, o.name(client, key), versions[key], values[0])
	if errors.Is(err, errConflict) { // an earlier put timed out
		return errors.Join(err, o.Get(ctx, client, keys))
	}
	return err
}

type updateFunc func(ctx context.Context, client int, key string, change func([]byte) []byte) error

// swapLoop reads and swaps until that succeeds, with no pause. It is the same for every system.
func swapLoop(s swapper) updateFunc {
	return func(ctx context.Context, client int, key string, change func([]byte) []byte) error {
		for {
			value, version, err := s.read(ctx, client, key)
			if err == nil {
				_, err = s.swap(ctx, client, key, version, change(value))
			}
			if !errors.Is(err, errConflict) {
				return err
			}
		}
	}
}

// A counter is a load.Store whose every put adds one to the same key.
type counter struct {
	swapper
	key       string
	update    updateFunc
	successes [contenders]int
}

func (c *counter) Get(ctx context.Context, client int, _ []string) error {
	_, _, err := c.read(ctx, client, c.key)
	return err
}

func (c *counter) Put(ctx context.Context, client int, _ []string, _ [][]byte) error {
	err := c.update(ctx, client, c.key, func(old []byte) []byte {
		n, _ := strconv.Atoi(string(old)) // no value counts as 0, and contend checks the sum
		return []byte(strconv.Itoa(n + 1))
	})
	if err == nil {
		c.successes[client]++
	}
	return err
}

// contend measures increments of one key, and fails if the key does not end up with their number.
func (l *lab) contend(ctx context.Context, workload, system string, c *counter) error {
	plan := l.usual()
	plan.Clients = contenders
	puts := load.Run(ctx, c, plan).Puts
	l.results.add(workload, "successes/s", system, puts.KeysPerSecond)
	l.results.add(workload, "least successes of a client", system, float64(slices.Min(c.successes[:])))
	l.results.add(workload, "most successes of a client", system, float64(slices.Max(c.successes[:])))
	l.results.add(workload, "slowest increment ms", system, puts.Max)
	if puts.Failed > 0 {
		l.results.add(workload, "failed", system, float64(puts.Failed))
		log.Printf("%s: %d failed: %s", workload, puts.Failed, puts.FirstError)
	}
	value, _, err := c.read(ctx, 0, c.key)
	if err != nil {
		return err
	}
	// An increment that failed may have taken effect.
	count, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil || count < puts.Requests-puts.Failed || count > puts.Requests {
		return fmt.Errorf("%s counted to %q in %d increments, of which %d failed", system, value, puts.Requests, puts.Failed)
	}
	return nil
}
