package formats

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/cli/remote"
)

var write = flag.String("write", "", "have this version write a new fixture, as testdata/`NAME`")

// A process is the real command, serving.
type process struct {
	cmd *exec.Cmd
	url string
}

func serve(t *testing.T, kvd, dir string) process {
	cmd := exec.CommandContext(t.Context(), kvd, "serve", "--data", dir, "--http", "127.0.0.1:0", "--peer", "127.0.0.1:0", "--log-format", "json",
		"--name", nodeName, "--zone", zone, "--weight", strconv.Itoa(weight), "--partitions", strconv.Itoa(partitions), "--replicas", "1")
	cmd.Env = []string{}
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var line struct{ Msg, URL string }
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Msg == "serving" {
			return process{cmd, line.URL}
		}
		t.Log(lines.Text())
	}
	t.Fatal("the node did not start: ", cmd.Wait())
	return process{}
}

func (p process) stop(t *testing.T) {
	must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	must(t, p.cmd.Wait())
}

func (p process) kill(t *testing.T) {
	must(t, p.cmd.Process.Kill())
	_ = p.cmd.Wait() // it reports the signal
}

// writeFixture makes a directory that must not exist yet.
func writeFixture(t *testing.T, fixture string) {
	if _, err := os.Stat(fixture); err == nil {
		t.Fatalf("%s exists; choose another name, or delete it if it was never released", fixture)
	}
	kvd, dir, out := filepath.Join(t.TempDir(), "kvd"), t.TempDir(), t.TempDir()
	run(t, "go", "build", "-buildvcs=false", "-o", kvd, "github.com/kvd/kvd/cmd/kvd")
	var n notes

	p := serve(t, kvd, dir)
	writeEarly(t, connect(t, p.url, ""), &n)
	writeEarlyUpdates(t, p.url, &n)
	p.stop(t)

	p = serve(t, kvd, dir)
	writeLate(t, p.url, &n)
	p.kill(t)
	pack(t, dir, filepath.Join(out, crashedFile))

	p = serve(t, kvd, dir)
	run(t, kvd, "backup", "--url", p.url, filepath.Join(out, backupFile))
	for _, b := range laterBuckets() {
		run(t, kvd, "export", "--url", p.url, "--type", cmp.Or(b.Type, "default"), b.Name, filepath.Join(out, exportFile(b)))
	}
	p.stop(t)
	pack(t, dir, filepath.Join(out, stoppedFile))

	encoded, err := json.MarshalIndent(n, "", "  ")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(out, notesFile), append(encoded, '\n'), 0o644))
	must(t, os.CopyFS(fixture, os.DirFS(out)))
}

func run(t *testing.T, name string, args ...string) {
	if output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
}

func writeEarly(t *testing.T, c *client.Client, n *notes) {
	ctx := t.Context()
	for bucket, set := range props {
		must(t, c.SetProps(ctx, bucket, set))
	}
	for key, values := range earlyKeys {
		must(t, c.Put(ctx, key, values[0]))
	}
	// What follows the restart must win over these.
	for key := range lateKeys {
		must(t, c.Put(ctx, key, stale))
	}
	must(t, c.Put(ctx, deleted, stale))

	must(t, c.Add(ctx, cart, tea))
	read, err := c.Get(ctx, cart)
	must(t, err)
	n.Context = read.Context
}

func writeLate(t *testing.T, url string, n *notes) {
	ctx, c := t.Context(), connect(t, url, "")
	operator, err := remote.At(url, failover.Access{})
	must(t, err)
	defer operator.Close()
	n.Secret, err = operator.CreateToken(ctx, token)
	must(t, err)
	status, err := operator.Status(ctx)
	must(t, err)
	n.Cluster, n.NodeID = status.Cluster, status.Members[0].ID

	for key, values := range lateKeys {
		must(t, c.Put(ctx, key, values[0]))
	}
	must(t, c.Delete(ctx, deleted))
	addMilk(t, c)
	writeLateUpdates(t, c)
	n.Claim = contestClaim(t, c)
	_, err = c.CompareAndDelete(ctx, claimed, n.Claim.ETag)
	must(t, err)
	_, n.Modified = holdings(t, c)
}

func addMilk(t *testing.T, c *client.Client) {
	must(t, c.Batch(t.Context(), []client.Op{{Verb: client.OpPut, Key: cart, Value: milk, IdempotencyKey: retryKey}})[0].Err)
}

// contestClaim sends two keyed creates. The first must win, and the second lose.
func contestClaim(t *testing.T, c *client.Client) client.Written {
	results := c.Batch(t.Context(), []client.Op{
		{Verb: client.OpPut, Key: claimed, Value: tea, IfAbsent: true, IdempotencyKey: "winner"},
		{Verb: client.OpPut, Key: claimed, Value: milk, IfAbsent: true, IdempotencyKey: "loser"},
	})
	must(t, results[0].Err)
	if !errors.Is(results[1].Err, client.ErrConflict) {
		t.Errorf("the second create: %v", results[1].Err)
	}
	return results[0].Written
}
