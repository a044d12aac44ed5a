package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/internal/service/auth"
)

// never keeps tombstones and receipts, however old a fixture grows.
const never = 50 * 365 * 24 * time.Hour

func TestEveryFixtureIsRead(t *testing.T) {
	if *write != "" {
		writeFixture(t, filepath.Join("testdata", *write))
	}
	found, err := filepath.Glob(filepath.Join("testdata", "*", notesFile))
	if err != nil || len(found) == 0 {
		t.Fatalf("there is no fixture: %v", err)
	}
	for _, path := range found {
		fixture := filepath.Dir(path)
		encoded, err := os.ReadFile(path)
		must(t, err)
		var n notes
		must(t, json.Unmarshal(encoded, &n))
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			t.Run("stopped", func(t *testing.T) { checkDirectory(t, unpack(t, filepath.Join(fixture, stoppedFile)), n) })
			t.Run("crashed", func(t *testing.T) { checkDirectory(t, unpack(t, filepath.Join(fixture, crashedFile)), n) })
			t.Run("backup", func(t *testing.T) { checkBackup(t, filepath.Join(fixture, backupFile), n) })
			if n.Seen != nil {
				t.Run("exports", func(t *testing.T) { checkExports(t, fixture) })
			}
		})
	}
}

func checkDirectory(t *testing.T, dir string, n notes) {
	ctx := t.Context()
	running, admin := start(t, dir)
	c := connect(t, running.URL(), admin)
	wantEqual(t, "the times of the writes", checkContent(t, c, n), n.Modified)

	operator, err := remote.At(running.URL(), failover.Access{Token: admin})
	must(t, err)
	defer operator.Close()
	status, err := operator.Status(ctx)
	must(t, err)
	self := status.Members[0]
	wantEqual(t, "the identity", []string{status.Cluster, self.ID, self.Name, self.Zone}, []string{n.Cluster, n.NodeID, nodeName, zone})
	wantEqual(t, "members, replicas, partitions and weight",
		[]int{len(status.Members), status.Replicas, status.Partitions, self.Weight}, []int{1, 1, partitions, weight})
	grave, err := operator.Inspect(ctx, auth.DefaultType, deleted.Bucket.Name, deleted.Name)
	must(t, err)
	wantEqual(t, "the deleted key", grave.Copies[0].State, "deleted")

	checkCounts(t, operator, c, status)

	tokens, err := operator.Tokens(ctx)
	must(t, err)
	wantEqual(t, "the tokens", tokens.Tokens, []auth.Token{token})
	shop := connect(t, running.URL(), n.Secret)
	if _, err := shop.Get(ctx, users.Key("ada")); !errors.Is(err, client.ErrDenied) {
		t.Errorf("a read beyond the token's rights: %v", err)
	}

	if n.Claim != (client.Written{}) {
		wantEqual(t, "the retry of a conditional write", contestClaim(t, c), n.Claim)
		if _, err := c.Get(ctx, claimed); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("a read after retries of conditional writes: %v", err)
		}
	}

	if n.Seen != nil {
		checkOldUpdates(t, c, n)
	}

	// The old context replaces the sibling that it saw, and the old write's retry adds none.
	jam := client.Value{Data: []byte("jam"), ContentType: "text/plain"}
	must(t, shop.Replace(ctx, client.Object{Key: cart, Context: n.Context}, jam))
	addMilk(t, shop)
	want, _ := holdings(t, c)
	wantEqual(t, "the cart", want[cart], []client.Value{milk, jam})

	// Whatever this version has made of the directory must open too.
	must(t, running.Close())
	running, admin = start(t, dir)
	got, _ := holdings(t, connect(t, running.URL(), admin))
	wantEqual(t, "the keys after a restart", got, want)
}

// strict fails on a note, since a whole backup gives no cause for one.
type strict struct{ t *testing.T }

func (strict) Stage(string, int64) {}
func (strict) Advance(int)         {}
func (s strict) Note(text string)  { s.t.Error(text) }

func checkBackup(t *testing.T, path string, n notes) {
	file, err := os.Open(path)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	running, admin := start(t, t.TempDir())
	c := connect(t, running.URL(), admin)
	must(t, backup.New(c, strict{t}).Restore(t.Context(), file, backup.RestoreOptions{}))
	checkContent(t, c, n)
}

// checkContent checks all that both a directory and a backup hold, and returns the times of the writes.
func checkContent(t *testing.T, c *client.Client, n notes) map[string][]time.Time {
	want := map[client.Key][]client.Value{cart: {tea, milk}}
	maps.Copy(want, earlyKeys)
	maps.Copy(want, lateKeys)
	got, modified := holdings(t, c)
	wantEqual(t, "the number of keys", len(got), len(want))
	for key, values := range want {
		wantEqual(t, key.String(), got[key], values)
	}
	for query, matches := range queries {
		var found []client.Match
		for match, err := range c.Query(t.Context(), query) {
			must(t, err)
			found = append(found, match)
		}
		wantEqual(t, query.Index, found, matches)
	}
	stored, err := c.StoredProps(t.Context())
	must(t, err)
	if n.Seen != nil {
		checkLaterValues(t, c)
		for scope, want := range laterProps() {
			for name, value := range want {
				wantEqual(t, scope.String()+" "+name, fmt.Sprint(stored[scope][name]), fmt.Sprint(value))
			}
			delete(stored, scope)
		}
	}
	wantEqual(t, "the properties", stored, props)
	return modified
}

// holdings reads every key that is listed, and moves the values' times to a map of their own.
func holdings(t *testing.T, c *client.Client) (map[client.Key][]client.Value, map[string][]time.Time) {
	values, modified := map[client.Key][]client.Value{}, map[string][]time.Time{}
	for _, bucketType := range []string{"", cartType.Type} {
		for bucket, err := range c.Buckets(t.Context(), bucketType) {
			must(t, err)
			if bucket == later {
				continue
			}
			for key, err := range c.Keys(t.Context(), client.KeyQuery{Bucket: bucket}) {
				must(t, err)
				object, err := c.Get(t.Context(), key)
				must(t, err)
				for _, v := range object.Values {
					modified[key.String()] = append(modified[key.String()], v.Modified.UTC())
					v.Modified, v.Expires = time.Time{}, v.Expires.UTC()
					values[key] = append(values[key], v)
				}
			}
		}
	}
	return values, modified
}

// start returns a node that demands tokens, and its admin's.
func start(t *testing.T, dir string) (running *node.Node, admin string) {
	creds, admin := t.TempDir(), auth.NewSecret()
	must(t, os.WriteFile(filepath.Join(creds, credentials.AdminFile), []byte(auth.HashOf(admin).String()), 0o600))
	running, err := node.Start(t.Context(), node.Settings{
		DataDir: dir, Credentials: creds, Insecure: true, RetryWindow: never, SweepInterval: never,
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}, node.Machine{})
	must(t, err)
	t.Cleanup(func() { must(t, running.Close()) })
	return running, admin
}

func connect(t *testing.T, url, secret string) *client.Client {
	c, err := client.New(client.Config{URLs: []string{url}, Token: secret})
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
