package metrics

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// pairs maps the first group of each match to the second.
func pairs(pattern, text string) map[string]string {
	found := map[string]string{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found[match[1]] = match[2]
	}
	return found
}

// scrapeEverything scrapes one of two nodes with credentials, which has every
// metric: a peer, a certificate, and the warning that they are too few.
func scrapeEverything(t *testing.T) scrape {
	t.Helper()
	dir := t.TempDir()
	if err := credentials.Create(dir, nil); err != nil {
		t.Fatal(err)
	}
	c := rig.New(t, rig.Config{Nodes: 2, Settings: func(_ int, s *node.Settings) {
		s.Credentials, s.Partitions = filepath.Join(dir, credentials.NodeDir), 4
	}})
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(read(t, dir, credentials.CACertFile)))
	client := workload.Client{URL: c.URL(0), HTTP: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}}
	defer client.HTTP.CloseIdleConnections()
	admin := workload.Options{Header: http.Header{"Authorization": {"Bearer " + strings.TrimSpace(read(t, dir, credentials.AdminTokenFile))}}}
	var s scrape
	c.Eventually(func(context.Context) error {
		if s = scrapeOf(t, client, admin); !strings.Contains(s.text, "kvd_http_responses") || !strings.Contains(s.text, "kvd_clock_offset") {
			return errors.New("no response has been counted, or the peer has not told its time")
		}
		return nil
	})
	return s
}

func TestTheManualAndTheRulesNameWhatExists(t *testing.T) {
	s := scrapeEverything(t)
	if expires := time.Unix(int64(s.of("kvd_certificate_expiry_timestamp_seconds")), 0); time.Until(expires).Round(24*time.Hour) != 824*24*time.Hour {
		t.Errorf("a new certificate is said to expire at %s", expires)
	}
	if problems, err := promlint.New(strings.NewReader(s.text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("Prometheus's conventions are broken: %v, %v", problems, err)
	}

	served := pairs(`(?m)^# TYPE (kvd_\w+) (\w+)$`, s.text)
	if listed := pairs("(?m)^\\| `(kvd_\\w+)` \\| (\\w+) \\|", read(t, "../../docs/metrics.md")); !maps.Equal(listed, served) {
		t.Errorf("the manual lists\n%v\nbut a node serves\n%v", listed, served)
	}

	rules, warnings := read(t, "../../deploy/alerts.yml"), pairs("(?m)^\\| `([a-z-]+)` \\|()", read(t, "../../docs/operations.md"))
	selectors := regexp.MustCompile(`\b(kvd_\w+)(?:\{(\w+)[=!~]+"([^"]*)"\})?`).FindAllStringSubmatch(rules, -1)
	if len(selectors) < strings.Count(rules, "- alert:") {
		t.Fatalf("found only %d metrics in the rules", len(selectors))
	}
	series := slices.Collect(maps.Keys(s.series))
	for _, selector := range selectors {
		name, label := selector[1], selector[2]
		for value := range strings.SplitSeq(selector[3], "|") {
			pattern := `^` + name + `(\{|$)`
			switch {
			case name == "kvd_warnings":
				if _, known := warnings[value]; !known {
					t.Errorf("a rule has %s, but there is no warning %q", selector[0], value)
				}
				fallthrough
			case label == "code":
				pattern = `^` + name + `\{` + label + `=`
			case label != "":
				pattern = `^` + name + `\{.*\b` + label + `="` + value + `"`
			}
			if !slices.ContainsFunc(series, regexp.MustCompile(pattern).MatchString) {
				t.Errorf("a rule has %s, but no series matches %s", selector[0], pattern)
			}
		}
	}
}
