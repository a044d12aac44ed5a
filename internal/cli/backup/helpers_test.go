package backup

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/exact"
	"github.com/kvd/kvd/test/kvdtest"
)

var testLimits = Limits{MaxValueBytes: 1 << 10, MaxSiblingBytes: 2 << 10, MaxSiblings: 4}

// A site is a cluster, with the means to fill and examine it.
type site struct {
	*client.Client
	t          *testing.T
	url, pbURL string
}

func newSite(t *testing.T, nodes, replicas int) site {
	t.Helper()
	cluster := kvdtest.New(t, nodes, kvdtest.WithConfig(func(_ int, cfg *kvd.Config) {
		cfg.Partitions, cfg.Replicas = 4, replicas
		cfg.MaxValueBytes, cfg.MaxSiblingBytes, cfg.MaxSiblings = testLimits.MaxValueBytes, testLimits.MaxSiblingBytes, testLimits.MaxSiblings
	}))
	c, err := client.New(client.Config{URLs: cluster.URLs(), RetryFor: 2 * time.Minute})
	must(t, err)
	t.Cleanup(c.Close)
	return site{c, t, cluster.URL(0), "pb://" + cluster.PBAddr(0)}
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got the error %v, want one that says %q", err, phrase)
	}
}

type notes struct{ strings.Builder }

func (*notes) Stage(string, int64) {}
func (*notes) Advance(int)         {}
func (n *notes) Note(text string)  { n.WriteString(text + "\n") }

func (s site) job() (*Job, *notes) {
	n := &notes{}
	return New(s.Client, n), n
}

func (s site) add(key client.Key, values ...client.Value) {
	s.t.Helper()
	for _, v := range values {
		must(s.t, s.Add(s.t.Context(), key, v))
	}
}

func (s site) backup() []byte {
	s.t.Helper()
	var file bytes.Buffer
	job, _ := s.job()
	must(s.t, job.Backup(s.t.Context(), &file))
	return file.Bytes()
}

func (s site) restore(file []byte) (Counts, string) {
	s.t.Helper()
	job, notes := s.job()
	must(s.t, job.Restore(s.t.Context(), bytes.NewReader(file), RestoreOptions{}))
	return job.Counts(), notes.String()
}

// holds returns all of the buckets' values, without the times at which they were written.
func (s site) holds(buckets ...client.Bucket) map[client.Key][]client.Value {
	s.t.Helper()
	all := map[client.Key][]client.Value{}
	for _, b := range buckets {
		for key, err := range s.Keys(s.t.Context(), client.KeyQuery{Bucket: b}) {
			must(s.t, err)
			found, err := exact.AtMajority(s.Client).Get(s.t.Context(), key) // a bucket may have r=1
			must(s.t, err)
			for _, v := range found.Values {
				v.Modified = time.Time{}
				all[key] = append(all[key], v)
			}
		}
	}
	return all
}

func (s site) wantProps(b client.Bucket, want client.Props) {
	s.t.Helper()
	props, err := s.Props(s.t.Context(), b)
	must(s.t, err)
	for name := range want {
		if fmt.Sprint(props[name]) != fmt.Sprint(want[name]) {
			s.t.Errorf("%s has %s %v, want %v", b, name, props[name], want[name])
		}
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func text(s string) client.Value { return client.Value{Data: []byte(s), ContentType: "text/plain"} }

// rich has everything that a value can have, in forms that are easy to lose.
func rich() client.Value {
	return client.Value{
		Data: []byte("\x1f\x8b\x00\xff"), ContentType: `text/html; charset="utf-8"`, Encoding: "gzip",
		Meta:    map[string]string{"by": "é, \xff", "note": "two\nlines"},
		Indexes: map[string][]string{"n_int": {"-5", "9", "10"}, "tag_bin": {"a, b", "a,b", "\xfe"}},
		Links:   []client.Link{{Bucket: "b +", Key: "k/\xff", Tag: "next"}, {Bucket: "a", Key: "a", Tag: "a b"}},
		Expires: time.Date(2200, 1, 2, 3, 4, 5, 6, time.UTC),
	}
}

// fill gives a cluster a bucket of each kind, and returns them.
func (s site) fill() (plain, multi, brief client.Bucket) {
	s.t.Helper()
	ctx := s.t.Context()
	plain, multi, brief = client.Bucket{Name: "plain/ +"}, client.Bucket{Type: "multi", Name: "b"}, client.Bucket{Name: "brief"}
	must(s.t, s.SetProps(ctx, client.Bucket{Type: "multi"}, client.Props{"w": 3}), s.SetProps(ctx, brief, client.Props{"ttl": 3600, "n_val": 3, "r": 1, "sloppy_quorum": true}))
	s.add(plain.Key("../a b+%2F"), rich())
	s.add(plain.Key("empty"), text(""))
	s.add(multi.Key("several"), text("same"), rich(), text("same"))
	s.add(multi.Key("one"), text("<é>\n"))
	s.add(brief.Key("leased"), text("an hour"))
	s.add(brief.Key("kept"), client.Value{Data: []byte("for ever"), TTL: client.Forever})
	s.add(plain.Key("deleted"), text("x"))
	must(s.t, s.Delete(ctx, plain.Key("deleted")))
	return plain, multi, brief
}
