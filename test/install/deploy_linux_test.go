package install

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// These tests run the real command with the arguments and variables that each file
// gives it. Only paths and addresses are changed.
func TestTheFilesUnderDeployStartSecureClusters(t *testing.T) {
	bin := t.TempDir()
	shell{t: t, dir: root}.run("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "./cmd/kvd")
	for name, test := range map[string]func(*testing.T, string){
		"systemd": testUnit, "image": testImage, "compose": testCompose, "kubernetes": testKubernetes,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, filepath.Join(bin, "kvd"))
		})
	}
}

// after returns the rest of the line that begins with prefix.
func after(t *testing.T, text, prefix string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + prefix + `(.*)$`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no line begins with %q", prefix)
	}
	return match[1]
}

func testUnit(t *testing.T, kvd string) {
	s := newSite(t, kvd, "10.0.0.1", "10.0.0.2", "10.0.0.3")
	unit, example := read(t, root, "deploy/kvd.service"), read(t, root, "deploy/kvd.toml")
	start := func(machine int, config string) *process {
		must(t, os.WriteFile(s.disk(machine)+".toml", []byte(s.localize(machine, config)), 0o600))
		return s.launch(machine, launch{args: strings.Fields(after(t, unit, "ExecStart="))})
	}
	start(0, example+"no-such-key = 1\n").exits(2)

	startAsWritten := func(machine int) *process {
		return start(machine, strings.ReplaceAll(example, `= "10.0.0.2`, `= "`+s.hosts[machine]))
	}
	nodes := []*process{startAsWritten(0), startAsWritten(1), startAsWritten(2)}
	s.formsACluster(nodes...)
	s.refusesALostDisk(nodes[0], startAsWritten)
}

// image returns what a container does, given these variables.
func image(t *testing.T, env ...string) launch {
	dockerfile := read(t, root, "deploy/Dockerfile")
	var entrypoint, cmd []string
	must(t, json.Unmarshal([]byte(after(t, dockerfile, "ENTRYPOINT ")), &entrypoint))
	must(t, json.Unmarshal([]byte(after(t, dockerfile, "CMD ")), &cmd))
	return launch{slices.Concat(entrypoint, cmd), slices.Concat(strings.Fields(after(t, dockerfile, "ENV ")), env)}
}

func testImage(t *testing.T, kvd string) {
	bare := image(t)
	node := shell{t: t, dir: t.TempDir(), env: bare.env}.with("KVD_DATA=data").start(slices.Concat([]string{kvd}, bare.args[1:])...)
	node.says("needs credentials")
	node.exits(2)
}

func testCompose(t *testing.T, kvd string) {
	var file struct {
		Services map[string]struct{ Environment map[string]string }
	}
	must(t, yaml.Unmarshal([]byte(read(t, root, "deploy/compose.yaml")), &file))
	s := newSite(t, kvd, "kvd1", "kvd2", "kvd3")
	start := func(machine int) *process {
		var env []string
		for name, value := range file.Services[s.hosts[machine]].Environment {
			env = append(env, name+"="+value)
		}
		return s.launch(machine, image(t, env...))
	}
	nodes := []*process{start(0), start(1), start(2)}
	s.formsACluster(nodes...)
	s.refusesALostDisk(nodes[0], start)
}

type container struct {
	Env []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Startup   probe `yaml:"startupProbe"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	HTTPGet struct{ Path, Scheme string } `yaml:"httpGet"`
}

// kubelet makes probes, for which the real one checks no certificate either.
var kubelet = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}

// containerIn returns the first container of a manifest's pod or template.
func containerIn(t *testing.T, name string) container {
	manifest := yaml.NewDecoder(strings.NewReader(read(t, root, "deploy/kubernetes", name)))
	for {
		var object struct {
			Spec struct {
				Containers []container
				Template   struct {
					Spec struct{ Containers []container }
				}
			}
		}
		err := manifest.Decode(&object)
		if errors.Is(err, io.EOF) {
			t.Fatalf("%s has no container", name)
		}
		must(t, err)
		if all := slices.Concat(object.Spec.Containers, object.Spec.Template.Spec.Containers); len(all) > 0 {
			return all[0]
		}
	}
}

func (c container) startOn(s *site, machine int) *process {
	fields := map[string]string{"metadata.name": fmt.Sprint("kvd-", machine), "status.podIP": s.ips[machine]}
	var env, references []string
	for _, v := range c.Env {
		value := strings.NewReplacer(references...).Replace(v.Value) + fields[v.ValueFrom.FieldRef.FieldPath]
		env, references = append(env, v.Name+"="+value), append(references, "$("+v.Name+")", value)
	}
	return s.launch(machine, image(s.t, env...))
}

func testKubernetes(t *testing.T, kvd string) {
	s := newSite(t, kvd, "kvd-0.kvd-nodes", "kvd-1.kvd-nodes", "kvd-2.kvd-nodes")
	pod := containerIn(t, "kvd.yaml")
	nodes := []*process{pod.startOn(s, 0), pod.startOn(s, 1), pod.startOn(s, 2)}
	s.formsACluster(nodes...)
	for _, p := range []probe{pod.Startup, pod.Liveness, pod.Readiness} {
		s.answers(0, p.HTTPGet.Scheme, p.HTTPGet.Path)
	}

	// The first pod loses its volume. It must not serve until the old member is given up.
	s.run(kvd, "put", "demo", "old", "kept")
	s.refusesALostDisk(nodes[0], func(machine int) *process { return pod.startOn(s, machine) })
	s.run(kvd, "remove", "--force", "kvd-0", "--url", s.ips[1]+":8098")
	s.formsACluster(pod.startOn(s, 0))
	if got := s.run(kvd, "get", "demo", "old"); got != "kept" {
		t.Errorf("read %q through the new pod, want kept", got)
	}
}
