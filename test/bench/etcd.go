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

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// An etcdCluster is three members with default settings, and a gRPC client for each.
type etcdCluster struct {
	dir     string
	servers servers
	clients etcdClients
}

// startEtcd returns a cluster that must be closed, even after an error.
func (l *lab) startEtcd(ctx context.Context) (*etcdCluster, error) {
	c := &etcdCluster{dir: l.newDir()}
	var peers []string
	for i := range 3 {
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, freeAddress()))
	}
	for _, peer := range peers {
		name, peerURL, _ := strings.Cut(peer, "=")
		url := "http://" + freeAddress()
		p, err := l.spawn(l.etcd, "--name", name, "--data-dir", filepath.Join(c.dir, name), "--initial-cluster", strings.Join(peers, ","),
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL, "--listen-client-urls", url, "--advertise-client-urls", url)
		if err != nil {
			return c, err
		}
		c.servers = append(c.servers, p)
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, Logger: zap.NewNop()})
		if err != nil {
			return c, err
		}
		c.clients = append(c.clients, client)
	}
	for i, p := range c.servers {
		err := p.await(ctx, func() error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return c.clients.Put(ctx, i, []string{"ready"}, [][]byte{nil})
		})
		if err != nil {
			return c, err
		}
	}
	return c, nil
}

// roles returns the leader's process, and the clients of the other members.
func (c *etcdCluster) roles(ctx context.Context) (leader *process, followers etcdClients, err error) {
	i := slices.IndexFunc(c.clients, func(client *clientv3.Client) bool {
		status, err := client.Status(ctx, client.Endpoints()[0])
		return err == nil && status.Leader == status.Header.MemberId
	})
	if i < 0 {
		return nil, nil, errors.New("no member is the leader")
	}
	return c.servers[i], slices.Delete(slices.Clone(c.clients), i, i+1), nil
}

func (c *etcdCluster) close() {
	for _, client := range c.clients {
		_ = client.Close()
	}
	c.servers.kill()
	_ = os.RemoveAll(c.dir)
}

// etcdClients is a swapper, and a load.Store for single keys. Its gets are linearizable, which is the default.
type etcdClients []*clientv3.Client

func (e etcdClients) Get(ctx context.Context, client int, keys []string) error {
	answer, err := e[client%len(e)].Get(ctx, keys[0])
	if err == nil && len(answer.Kvs) == 0 {
		return errors.New("not found")
	}
	return err
}

func (e etcdClients) Put(ctx context.Context, client int, keys []string, values [][]byte) error {
	_, err := e[client%len(e)].Put(ctx, keys[0], string(values[0]))
	return err
}
