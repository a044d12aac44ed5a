package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	kvdclient "github.com/kvd/kvd/client"
)

// A kvdSwapper reads and swaps by plain HTTP requests, with no retries.
type kvdSwapper struct {
	urls      []string
	transport *http.Transport
	// clients has a Go client for each contender, as if each were a process of its own.
	clients []*kvdclient.Client
}

// newKvdSwapper returns a swapper that must be closed, even after an error.
func newKvdSwapper(urls []string) (*kvdSwapper, error) {
	k := &kvdSwapper{urls: urls, transport: &http.Transport{MaxIdleConnsPerHost: maxClients, DisableCompression: true}}
	for i := range contenders {
		c, err := kvdclient.New(kvdclient.Config{URLs: []string{urls[i%len(urls)]}})
		if err != nil {
			return k, err
		}
		k.clients = append(k.clients, c)
	}
	return k, nil
}

func (k *kvdSwapper) close() {
	k.transport.CloseIdleConnections()
	for _, c := range k.clients {
		c.Close()
	}
}

func (k *kvdSwapper) read(ctx context.Context, client int, key string) ([]byte, string, error) {
	return k.send(ctx, client, http.MethodGet, key, http.Header{}, nil)
}

func (k *kvdSwapper) swap(ctx context.Context, client int, key, version string, value []byte) (string, error) {
	header := http.Header{"Content-Type": {"application/octet-stream"}, "Idempotency-Key": {rand.Text()}}
	if version == "" {
		header.Set("If-None-Match", "*")
	} else {
		header.Set("If-Match", version)
	}
	_, etag, err := k.send(ctx, client, http.MethodPut, key, header, value)
	return etag, err
}

func (k *kvdSwapper) send(ctx context.Context, client int, method, key string, header http.Header, value []byte) (body []byte, etag string, err error) {
	req, err := http.NewRequestWithContext(ctx, method, k.urls[client%len(k.urls)]+"/buckets/"+bucket+"/keys/"+key, bytes.NewReader(value))
	if err != nil {
		return nil, "", err
	}
	req.Header = header
	resp, err := k.transport.RoundTrip(req)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err = io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode == http.StatusNotFound && method == http.MethodGet:
		return nil, "", err
	case resp.StatusCode == http.StatusPreconditionFailed:
		return nil, "", errConflict
	case resp.StatusCode >= http.StatusMultipleChoices:
		return nil, "", fmt.Errorf("%s: %s", resp.Status, body)
	}
	return body, resp.Header.Get("ETag"), err
}

func (k *kvdSwapper) update(ctx context.Context, client int, key string, change func([]byte) []byte) error {
	return k.clients[client].Update(ctx, kvdclient.Bucket{Name: bucket}.Key(key), func(old []kvdclient.Value) (kvdclient.Value, error) {
		if len(old) == 0 {
			return kvdclient.Value{Data: change(nil)}, nil
		}
		return kvdclient.Value{Data: change(old[0].Data)}, nil
	})
}

func (e etcdClients) read(ctx context.Context, client int, key string) ([]byte, string, error) {
	answer, err := e[client%len(e)].Get(ctx, key)
	if err != nil || len(answer.Kvs) == 0 {
		return nil, "", err
	}
	return answer.Kvs[0].Value, strconv.FormatInt(answer.Kvs[0].ModRevision, 10), nil
}

func (e etcdClients) swap(ctx context.Context, client int, key, version string, value []byte) (string, error) {
	revision, err := strconv.ParseInt(cmp.Or(version, "0"), 10, 64)
	if err != nil {
		return "", err
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision)
	answer, err := e[client%len(e)].Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, string(value))).Commit()
	switch {
	case err != nil:
		return "", err
	case !answer.Succeeded:
		return "", errConflict
	}
	return strconv.FormatInt(answer.Header.Revision, 10), nil
}

func (e etcdClients) update(ctx context.Context, client int, key string, change func([]byte) []byte) error {
	_, err := concurrency.NewSTM(e[client%len(e)], func(stm concurrency.STM) error {
		stm.Put(key, string(change([]byte(stm.Get(key)))))
		return nil
	}, concurrency.WithAbortContext(ctx))
	return err
}
