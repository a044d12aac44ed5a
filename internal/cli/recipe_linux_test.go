package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/admin"
)

// asKvd in its environment makes the test binary the command, which saves building that.
const asKvd = "TEST_AS_KVD=1"

func TestMain(m *testing.M) {
	if slices.Contains(os.Environ(), asKvd) {
		Main()
	}
	m.Run()
}

// spawn runs the command as a process, to which signal sends SIGTERM.
func spawn(t *testing.T, dir string, environ []string, args ...string) *command {
	self, err := os.Executable()
	must(t, err)
	c := &command{t: t, args: args, done: make(chan struct{})}
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append([]string{asKvd}, environ...), &c.stdout, &c.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a test that times out runs no cleanup
	must(t, cmd.Start())
	c.signal = func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
	go func() {
		defer close(c.done)
		_ = cmd.Wait()
		c.status = cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() { <-c.done })
	return c
}

// A site is an operator's machine and three servers, each a directory.
type site struct {
	t       *testing.T
	root    string
	environ []string
	servers []*command
}

const operator = "operator"

func (s *site) home(host string) string {
	dir := filepath.Join(s.root, host)
	must(s.t, os.MkdirAll(dir, 0o700))
	return dir
}

func (s *site) kvd(args ...string) *command { return spawn(s.t, s.home(operator), s.environ, args...) }

func (s *site) serve(args []string) *command {
	host, _, _ := net.SplitHostPort(args[slices.Index(args, "--http")+1])
	return spawn(s.t, s.home(host), nil, args...)
}

// follow stands in for the shell and for scp, in the few forms that the recipe has.
func (s *site) follow(line string) {
	line, target, redirected := strings.Cut(line, " > ")
	switch words := strings.Fields(line); {
	case len(words) == 0 || words[0] == "#":
	case words[0] == "export":
		s.environ = append(s.environ, words[1:]...)
	case strings.HasPrefix(line, "scp -r ") && len(words) == 4 && strings.HasSuffix(words[3], ":"):
		to := filepath.Join(s.home(strings.TrimSuffix(words[3], ":")), filepath.Base(words[2]))
		must(s.t, os.CopyFS(to, os.DirFS(filepath.Join(s.home(operator), words[2]))))
	case strings.HasPrefix(line, "kvd serve "):
		s.servers = append(s.servers, s.serve(words[1:]))
	case words[0] == "kvd":
		for _, server := range s.servers {
			server.says("msg=serving")
		}
		if out := s.kvd(words[1:]...).exits(exitDone).stdout.String(); redirected {
			must(s.t, os.WriteFile(filepath.Join(s.home(operator), target), []byte(out), 0o600))
		}
	default:
		s.t.Fatalf("cannot follow %q", line)
	}
}

// awaitHealth waits until each node sees three live members and no move, as an operator would.
func (s *site) awaitHealth(urls []string) {
	s.t.Helper()
	deadline := time.Now().Add(patience)
	for _, url := range urls {
		for {
			var status admin.Status
			must(s.t, json.Unmarshal([]byte(s.kvd("status", "--json", "--url", url).exits(exitDone).stdout.String()), &status))
			if status.Settled && len(status.Members) == 3 && !slices.ContainsFunc(status.Members, func(m admin.Member) bool { return !m.Alive }) {
				break
			}
			if time.Now().After(deadline) {
				s.t.Fatalf("%s sees %+v", url, status)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// freePort returns one below those that the kernel hands out, so that it stays free while its node restarts.
func freePort(t *testing.T, hosts []string, from int) string {
	for range 100 {
		port := strconv.Itoa(from + rand.N(4000))
		if !slices.ContainsFunc(hosts, func(host string) bool {
			listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
			return err != nil || listener.Close() != nil
		}) {
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}

// The recipe changes only in its addresses and ports. Of the common systems, only Linux answers on all of 127/8.
func TestThreeMachinesRecipeAndARollingRestart(t *testing.T) {
	t.Parallel()
	hosts := []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}
	httpPort, peerPort := freePort(t, hosts, 10000), freePort(t, hosts, 14000)
	block := regexp.MustCompile("(?s)\n## Three machines\n.*?```sh\n(.*?)```").FindStringSubmatch(readText(t, "../../README.md"))
	if block == nil || !slices.Equal(slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`\d+(\.\d+){3}`).FindAllString(block[1], -1)))), []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"}) {
		t.Fatal("the README has no recipe for the machines 10.0.0.1 to 3")
	}
	s := &site{t: t, root: t.TempDir()}
	for line := range strings.SplitSeq(strings.NewReplacer("10.0.0.", "127.0.0.", ":8098", ":"+httpPort, ":8099", ":"+peerPort).Replace(block[1]), "\n") {
		s.follow(line)
	}
	var urls []string
	for _, host := range hosts {
		urls = append(urls, "https://"+net.JoinHostPort(host, httpPort))
	}
	s.awaitHealth(urls)
	s.kvd("props", "carts", "--set", "allow_mult=true").exits(exitDone)
	s.kvd("get", "payroll", "k", "--token-file", "shop.token").exits(exitFailed, "lacks the right")

	app := endpoint{urls: strings.Join(urls, ","), tokenFile: filepath.Join(s.home(operator), "shop.token"), caFile: filepath.Join(s.home(operator), "creds", "ca.crt")}
	cfg, err := app.resolve(&process{})
	must(t, err)
	c, err := client.New(cfg)
	must(t, err)
	defer c.Close()

	ctx, stop := context.WithTimeout(t.Context(), 3*patience)
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	progress := make(chan struct{})
	for w := range 4 {
		writers.Go(func() {
			defer stop()
			if err := countUp(ctx, c, client.Bucket{Name: "carts"}.Key(strconv.Itoa(w)), progress); err != nil {
				t.Error(err)
			}
		})
	}
	someWrites := func() {
		for range 30 {
			select {
			case <-progress:
			case <-ctx.Done():
				t.Fatal("the load has ended")
			}
		}
	}
	for i, server := range s.servers {
		someWrites()
		server.stop()
		someWrites()
		s.servers[i] = s.serve(server.args)
		s.servers[i].says("msg=serving")
		s.awaitHealth(urls)
	}
	someWrites()

	s.servers[0].stop()
	must(t, os.RemoveAll(filepath.Join(s.home(hosts[0]), "data")))
	s.serve(s.servers[0].args).exits(exitFailed, "--replace node-")
	someWrites()
}

// countUp is its key's only writer, so a write that is lost or applied twice shows in the next read.
// It finishes its request when ctx ends, so that every error is the cluster's.
func countUp(ctx context.Context, c *client.Client, key client.Key, progress chan<- struct{}) error {
	for count := 0; ctx.Err() == nil; count++ {
		if err := c.Update(context.WithoutCancel(ctx), key, func(siblings []client.Value) (client.Value, error) {
			if count > 0 && (len(siblings) != 1 || string(siblings[0].Data) != strconv.Itoa(count)) {
				return client.Value{}, fmt.Errorf("the key holds %+v", siblings)
			}
			return client.Value{Data: []byte(strconv.Itoa(count + 1))}, nil
		}); err != nil {
			return fmt.Errorf("after %d writes: %w", count, err)
		}
		select {
		case progress <- struct{}{}:
		case <-time.After(20 * time.Millisecond): // a lighter load while the test waits for a node
		}
	}
	return nil
}
