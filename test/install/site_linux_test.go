package install

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// A site stands in for the machines that a file under deploy/ describes. Each is a
// directory and an address on loopback, where Linux has plenty.
type site struct {
	// shell is the operator's, with the admin's token.
	shell
	kvd string
	// hosts are the machines' names in the file.
	hosts, ips []string
}

// A launch is a command as a file gives it.
type launch struct{ args, env []string }

func newSite(t *testing.T, kvd string, hosts ...string) *site {
	s := &site{shell: shell{t: t, dir: t.TempDir()}, kvd: kvd, hosts: hosts}
	subnet := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(254), rand.IntN(256))
	for i := range hosts {
		s.ips = append(s.ips, fmt.Sprint(subnet, i+1))
	}
	s.run(slices.Concat([]string{kvd, "init", "creds"}, s.ips)...)
	s.shell = s.with("KVD_URL="+s.ips[0]+":8098", "KVD_CA=creds/ca.crt", "KVD_TOKEN_FILE=creds/admin.token")
	return s
}

func (s *site) disk(machine int) string { return filepath.Join(s.dir, s.ips[machine]) }

var address = regexp.MustCompile(`[\w.\[\]-]*:80(87|98|99)\b`)

// localize changes the paths and addresses in text to those that stand for them on a machine.
func (s *site) localize(machine int, text string) string {
	text = address.ReplaceAllStringFunc(text, func(addr string) string {
		host, port, _ := strings.Cut(addr, ":")
		switch i := slices.Index(s.hosts, host); {
		case i >= 0:
			return s.ips[i] + ":" + port
		case host == "" || host == "127.0.0.1":
			return s.ips[machine] + ":" + port
		case strings.Trim(host, "[]") != s.ips[machine]:
			s.t.Fatalf("%s is on none of %q", addr, s.hosts)
		}
		return addr
	})
	return strings.NewReplacer(
		"/usr/local/bin/kvd", s.kvd,
		"/var/lib/kvd", s.disk(machine),
		"/etc/kvd/node", filepath.Join(s.dir, "creds", "node"),
		"/etc/kvd/kvd.toml", s.disk(machine)+".toml",
	).Replace(text)
}

func (s *site) launch(machine int, l launch) *process {
	local := func(words []string) (changed []string) {
		for _, word := range words {
			changed = append(changed, s.localize(machine, word))
		}
		return changed
	}
	return shell{t: s.t, dir: s.dir, env: local(l.env)}.start(local(l.args)...)
}

// serving waits until the nodes serve, and checks that they took every variable for a setting.
func (s *site) serving(nodes ...*process) {
	s.t.Helper()
	for _, node := range nodes {
		node.says(`msg\W+serving`)
		if log := read(s.t, node.log); strings.Contains(log, "ignoring") {
			s.t.Errorf("a setting had no effect:\n%s", log)
		}
	}
}

func (p *process) terminate() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.exits(0)
}

// refusesALostDisk empties the first machine's disk, and checks that it then says how to replace its member.
func (s *site) refusesALostDisk(first *process, start func(machine int) *process) {
	s.t.Helper()
	first.terminate()
	must(s.t, os.RemoveAll(s.disk(0)))
	again := start(0)
	again.says("--replace")
	again.exits(1)
}

// formsACluster checks that the machines become one cluster, which lets in only those with a token.
func (s *site) formsACluster(nodes ...*process) {
	s.t.Helper()
	s.serving(nodes...)
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		var status admin.Status
		must(s.t, json.Unmarshal([]byte(s.run(s.kvd, "status", "--json")), &status))
		down := slices.ContainsFunc(status.Members, func(m admin.Member) bool { return !m.Alive })
		if status.Settled && len(status.Members) == len(s.hosts) && !down {
			break
		}
		if time.Since(began) > patience {
			s.t.Fatalf("the cluster does not form: %+v", status)
		}
	}
	for _, ip := range s.ips {
		operator := s.with("KVD_URL=" + ip + ":8098")
		operator.run(s.kvd, "put", "demo", ip, "hello")
		if got := s.run(s.kvd, "get", "demo", ip); got != "hello" {
			s.t.Errorf("read %q of what %s wrote, want hello", got, ip)
		}
		if _, err := operator.with("KVD_TOKEN_FILE=").try(s.kvd, "get", "demo", ip); err == nil || !strings.Contains(err.Error(), "token") {
			s.t.Errorf("a read from %s without a token: %v", ip, err)
		}
		s.demandsTLS(ip + ":8087")
	}
}

// demandsTLS checks that an address serves Protocol Buffers, but not in the clear.
func (s *site) demandsTLS(addr string) {
	s.t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(s.t, err)
	defer func() { _ = conn.Close() }()
	_, err = conn.Write(riakpb.AppendHeader(nil, riakpb.Header{Code: riakpb.CodePingRequest}))
	must(s.t, err)
	if _, answer, err := riakpb.ReadFrame(bufio.NewReader(conn), 1<<10); !strings.Contains(string(answer), "STARTTLS") {
		s.t.Errorf("a ping in the clear to %s: %q, %v", addr, answer, err)
	}
}

// answers checks that a machine has the path for a caller without a token.
func (s *site) answers(machine int, scheme, path string) {
	s.t.Helper()
	resp, err := kubelet.Get(strings.ToLower(scheme) + "://" + s.ips[machine] + ":8098" + path)
	must(s.t, err)
	must(s.t, resp.Body.Close())
	if resp.StatusCode != http.StatusOK {
		s.t.Errorf("%s: %s", path, resp.Status)
	}
}
