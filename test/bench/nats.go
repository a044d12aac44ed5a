package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsConfig has the defaults, except that a write is synced before it is acknowledged, as in kvd and etcd.
const natsConfig = `
server_name: n%d
listen: %q
jetstream { store_dir: %q, sync_interval: always }
cluster { name: bench, listen: %q, routes: [%s] }
`

// A natsCluster is three servers with a JetStream key/value bucket on all of them, and a connection to each.
type natsCluster struct {
	dir     string
	servers servers
	conns   []*nats.Conn
	buckets natsBuckets
}

// startNATS returns a cluster that must be closed, even after an error.
func (l *lab) startNATS(ctx context.Context) (*natsCluster, error) {
	c := &natsCluster{dir: filepath.Join(l.dir, "nats")}
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return c, err
	}
	addresses, peers := []string{freeAddress(), freeAddress(), freeAddress()}, []string{freeAddress(), freeAddress(), freeAddress()}
	routes := `"nats://` + strings.Join(peers, `", "nats://`) + `"`
	for i, address := range addresses {
		data := filepath.Join(c.dir, fmt.Sprint(i))
		if err := os.WriteFile(data+".conf", fmt.Appendf(nil, natsConfig, i, address, data, peers[i], routes), 0o600); err != nil {
			return c, err
		}
		p, err := l.spawn(l.nats, "--config", data+".conf")
		if err != nil {
			return c, err
		}
		c.servers = append(c.servers, p)
	}
	for i, p := range c.servers {
		if err := p.await(ctx, func() error { return c.connect(ctx, addresses[i]) }); err != nil {
			return c, err
		}
	}
	return c, nil
}

// connect adds a connection, if the bucket can be made and all of its replicas are up to date.
func (c *natsCluster) connect(ctx context.Context, address string) error {
	conn, err := nats.Connect(address)
	if err != nil {
		return err
	}
	kv, err := openNATSBucket(ctx, conn)
	if err != nil {
		conn.Close()
		return err
	}
	c.conns, c.buckets = append(c.conns, conn), append(c.buckets, kv)
	return nil
}

func openNATSBucket(ctx context.Context, conn *nats.Conn) (jetstream.KeyValue, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	kv, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, Replicas: 3, Storage: jetstream.FileStorage})
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return nil, err
	}
	group := stream.CachedInfo().Cluster
	if group == nil || len(group.Replicas) != 2 || slices.ContainsFunc(group.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current }) {
		return nil, errors.New("the bucket does not have two followers that are up to date")
	}
	return kv, nil
}

func (c *natsCluster) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
	c.servers.kill()
	_ = os.RemoveAll(c.dir)
}

// natsBuckets is a load.Store for single keys. Any one replica answers a get, so it may be stale.
type natsBuckets []jetstream.KeyValue

func (n natsBuckets) Get(ctx context.Context, client int, keys []string) error {
	_, err := n[client%len(n)].Get(ctx, keys[0])
	return err
}

func (n natsBuckets) Put(ctx context.Context, client int, keys []string, values [][]byte) error {
	_, err := n[client%len(n)].Put(ctx, keys[0], values[0])
	return err
}
