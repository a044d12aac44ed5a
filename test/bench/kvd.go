package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/load"
)

const (
	bucket = "bench"
	// maxClients is the most that any workload has.
	maxClients = 2048
)

// A kvdCluster is processes of the real binary, with default settings but for its flags.
type kvdCluster struct {
	lab              *lab
	dir              string
	flags            []string // for every node
	servers          servers
	urls, peers, pbs []string
	// target has the credentials, if there are any.
	target  load.Target
	admin   *http.Transport
	closers []func()
	// embedded is a member besides the servers, or nil.
	embedded *kvd.Node
}

// startKvd returns a settled cluster that must be closed, even after an error.
func (l *lab) startKvd(ctx context.Context, nodes int, secure bool, flags ...string) (*kvdCluster, error) {
	c := &kvdCluster{lab: l, flags: flags, dir: l.newDir(), target: load.Target{Bucket: bucket}, admin: &http.Transport{MaxIdleConnsPerHost: maxClients}}
	if secure {
		if err := c.makeCredentials(ctx); err != nil {
			return c, err
		}
	}
	for i := range nodes {
		if err := c.add(ctx, c.peers[:min(i, 1)]); err != nil {
			return c, err
		}
	}
	return c, c.settle(ctx)
}

func (c *kvdCluster) makeCredentials(ctx context.Context) error {
	dir := filepath.Join(c.dir, "credentials")
	_, initErr := output(ctx, c.lab.kvd, "init", dir, "127.0.0.1")
	ca, caErr := os.ReadFile(filepath.Join(dir, "ca.crt"))
	token, tokenErr := os.ReadFile(filepath.Join(dir, "admin.token"))
	c.target.Token, c.target.TLS = strings.TrimSpace(string(token)), &tls.Config{RootCAs: x509.NewCertPool()}
	c.target.TLS.RootCAs.AppendCertsFromPEM(ca)
	c.admin.TLSClientConfig = c.target.TLS
	return errors.Join(initErr, caErr, tokenErr)
}

func (c *kvdCluster) dataDir(node int) string { return filepath.Join(c.dir, fmt.Sprint(node)) }

// add starts a node, and waits until it serves.
func (c *kvdCluster) add(ctx context.Context, join []string) error {
	node, scheme, address, peer, pb := len(c.servers), "http://", freeAddress(), freeAddress(), freeAddress()
	args := []string{c.lab.kvd, "serve", "--data", c.dataDir(node), "--http", address, "--peer", peer, "--pb", pb}
	if len(join) > 0 {
		args = append(args, "--join", join[0])
	}
	if c.target.TLS != nil {
		scheme, args = "https://", append(args, "--credentials", filepath.Join(c.dir, "credentials", "node"))
	}
	p, err := c.lab.spawn(append(args, c.flags...)...)
	if err != nil {
		return err
	}
	c.servers, c.urls, c.peers = append(c.servers, p), append(c.urls, scheme+address), append(c.peers, peer)
	c.pbs = append(c.pbs, pb)
	return p.await(ctx, func() error {
		_, err := c.call(ctx, node, http.MethodGet, "/readyz", "")
		return err
	})
}

func (c *kvdCluster) call(ctx context.Context, node int, method, path, body string, header ...string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.urls[node]+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	if c.target.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.target.Token)
	}
	resp, err := c.admin.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, answer)
	}
	return answer, err
}

// awaitStatus returns a node's first status that is as wanted.
func (c *kvdCluster) awaitStatus(ctx context.Context, node int, wanted func(admin.Status) bool) (status admin.Status, err error) {
	err = c.servers[node].await(ctx, func() error {
		document, err := c.call(ctx, node, http.MethodGet, "/admin/status", "")
		if err == nil {
			err = json.Unmarshal(document, &status)
		}
		if err == nil && !wanted(status) {
			err = fmt.Errorf("the status is still %s", document)
		}
		return err
	})
	return status, err
}

func (c *kvdCluster) settled(s admin.Status) bool {
	return s.Settled && len(s.Members) == len(c.servers)
}

func (c *kvdCluster) settle(ctx context.Context) error {
	for node := range c.servers {
		if _, err := c.awaitStatus(ctx, node, c.settled); err != nil {
			return err
		}
	}
	return nil
}

// client returns a store that is closed with the cluster.
func (c *kvdCluster) client(urls []string) *load.HTTP {
	target := c.target
	target.URLs = urls
	store := load.NewHTTP(target, maxClients)
	c.closers = append(c.closers, store.Close)
	return store
}

func (c *kvdCluster) subject() subject { return subject{"kvd", c.servers, c.client(c.urls)} }

// fill writes the keys that the data lacks to grow from one count to another.
func (c *kvdCluster) fill(ctx context.Context, from, to int) error {
	plan := c.lab.plan(batchPuts)
	plan.Keys = to
	return load.Fill(ctx, c.client(c.urls), plan, from)
}

func (c *kvdCluster) close() {
	for _, closer := range c.closers {
		closer()
	}
	c.admin.CloseIdleConnections()
	c.servers.kill()
	_ = os.RemoveAll(c.dir)
}
