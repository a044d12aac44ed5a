package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
)

// A feed follows the next changes through one node, until ctx ends or it fails. It passes on the keys
// of each answer, and the time before which it has them all, which is zero if it does not know. Its
// first call says that it has begun.
type feed func(ctx context.Context, node int, got func(keys []string, asOf time.Time)) error

// follow returns once a feed has begun. Its stop returns the error of a feed that ended by itself.
func (f feed) follow(ctx context.Context, node int, got func(keys []string, asOf time.Time)) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	begun, ended := make(chan struct{}, 1), make(chan struct{})
	var failure error
	go func() {
		defer close(ended)
		err := f(ctx, node, func(keys []string, asOf time.Time) {
			got(keys, asOf)
			select {
			case begun <- struct{}{}:
			default:
			}
		})
		if ctx.Err() == nil {
			failure = fmt.Errorf("the feed has ended: %w", err)
		}
	}()
	select {
	case <-begun:
	case <-ended:
	}
	return func() error {
		cancel()
		<-ended
		return failure
	}
}

// startFeed returns three nodes whose bucket has a feed. They must be closed, even after an error.
func (l *lab) startFeed(ctx context.Context, flags ...string) (*kvdCluster, error) {
	c, err := l.startKvd(ctx, 3, false, flags...)
	if err == nil {
		_, err = c.call(ctx, 0, http.MethodPut, "/buckets/"+bucket+"/props", `{"props":{"changes":true}}`)
	}
	return c, err
}

// watch is client.Watch, with a client of its own that knows one node, or if that is negative all of them.
func (c *kvdCluster) watch(options client.WatchOptions) feed {
	all := slices.Clone(c.urls)
	return func(ctx context.Context, node int, got func([]string, time.Time)) error {
		urls := all
		if node >= 0 {
			urls = all[node : node+1]
		}
		watcher, err := client.New(client.Config{URLs: urls})
		if err != nil {
			return err
		}
		defer watcher.Close()
		for changes, err := range watcher.Watch(ctx, client.Bucket{Name: bucket}, options) {
			if err != nil {
				return err
			}
			var keys []string
			for _, e := range changes.Events {
				keys = append(keys, e.Key.Name)
			}
			got(keys, changes.AsOf)
		}
		return nil
	}
}

// stream reads server-sent events, and asks for a cursor at the given interval while there are none.
func (c *kvdCluster) stream(heartbeat time.Duration) feed {
	return func(ctx context.Context, node int, got func([]string, time.Time)) error {
		url := fmt.Sprintf("%s/buckets/%s/changes?since=now&wait=%g", c.urls[node], bucket, heartbeat.Seconds())
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		req.Header.Set("Accept", "text/event-stream")
		resp, err := c.admin.RoundTrip(req)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		lines := bufio.NewScanner(resp.Body)
		for lines.Scan() {
			data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
			if !isData {
				continue
			}
			var event struct {
				api.Event
				api.Changes
			}
			switch err := json.Unmarshal(data, &event); {
			case err == nil && event.Key != "":
				got([]string{string(event.Key)}, time.Time{})
			case err == nil && event.Cursor != "":
				got(nil, event.AsOf)
			default:
				return fmt.Errorf("the stream says %s", data)
			}
		}
		return fmt.Errorf("the stream (%s) has ended: %w", resp.Status, lines.Err())
	}
}

// watch is etcd's watch of every key. The watchers of a member share its connection, as that library intends.
func (c *etcdCluster) watch(ctx context.Context, node int, got func([]string, time.Time)) error {
	for answer := range c.clients[node].Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithCreatedNotify()) {
		if err := answer.Err(); err != nil {
			return err
		}
		var keys []string
		for _, e := range answer.Events {
			keys = append(keys, string(e.Kv.Key))
		}
		got(keys, time.Time{})
	}
	return ctx.Err()
}
