package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/kvd/kvd"
)

func TestWrongUsageExits2AndNamesTheCause(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	for line, cause := range map[string]string{
		"serv":                                   "Did you mean this?",
		"help nothing":                           `unknown command "nothing"`,
		"serve":                                  "--data DIR is required",
		"serve -data DIR":                        "did you mean --data?",
		"serve --data DIR extra":                 `unexpected argument "extra"`,
		"serve --data DIR --replcias 2":          "did you mean --replicas?",
		"serve --data DIR --replicas 99":         "replicas must be from 1 to",
		"serve --data DIR --weight 0":            `weight cannot be "0"`,
		"serve --data DIR --sweep-interval 0":    `sweep-interval cannot be "0s"`,
		"serve --data DIR --retry-window 5":      `--retry-window: "5" is not a duration`,
		"serve --data DIR --max-value-bytes big": "such as 4096, 16MiB",
		"serve --data DIR --log-level loud":      "debug, info, warn, error",
		"serve --data DIR --http 8098":           "host:port",
		"serve --data DIR --replace a":           "also name a peer",
		"serve --data DIR --config DIR":          "config file " + dir,
		"dev --nodes 0":                          "--nodes must be from 1",
		"dev --data DIR --http 127.0.0.1:65535":  "from 0 to 65533",
		"join":                                   "PEER is missing",
		"join http://127.0.0.1:1":                "--peer address",
		"leave a b":                              `unexpected argument "b"`,
		"leave ":                                 "NAME is empty",
		"leave --timeout=-1s":                    "cannot be negative",
		"remove":                                 "NAME is missing",
		"replicas many":                          "N must be from 1",
		"cancel --force":                         "unknown flag",
		"inspect b":                              "KEY is missing",
		"status --url ftp://127.0.0.1:0":         "not a node's URL",
		"recover":                                "--data DIR is required",
	} {
		t.Run(line, func(t *testing.T) {
			args := strings.Split(line, " ")
			for i := range args {
				args[i] = strings.ReplaceAll(args[i], "DIR", dir)
			}
			if out := start(t, small, args...).exits(exitUsage, cause).stdout.String(); out != "" {
				t.Errorf("stdout has %q", out)
			}
			if _, err := os.Stat(dir); err == nil {
				t.Error("the data directory was created")
			}
		})
	}
}

func TestEnvironmentIsCheckedAgainstEveryCommandsSettings(t *testing.T) {
	start(t, []string{"KVD_RETRY_WINDWO=1h"}, "version").exits(exitUsage, "did you mean KVD_RETRY_WINDOW?")
	start(t, []string{"KVD_RETRY_WINDOW=1h", "KVD_PORT=tcp://kvd:8098"}, "version").exits(exitDone, "kvd ")
}

func TestEveryCommandHasExamplesAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, cmd := range rootCommand(&process{}).Commands() {
		if cmd.Name() == "help" {
			continue
		}
		start(t, nil, cmd.Name(), "--help").exits(exitDone, "Examples:", "  kvd "+cmd.Name())
		wanted := []string{"kvd " + cmd.Use}
		cmd.Flags().VisitAll(func(f *pflag.Flag) { wanted = append(wanted, "--"+f.Name) })
		for _, phrase := range wanted {
			if !strings.Contains(string(manual), phrase) {
				t.Errorf("docs/commands.md does not mention %q of kvd %s", phrase, cmd.Name())
			}
		}
	}
}

func TestEveryFieldOfConfigHasAFlag(t *testing.T) {
	var cfg kvd.Config
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	placeFlags(flags, &cfg)
	tuningFlags(flags, &cfg)
	cfg = kvd.Config{}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Value.Set("1s") != nil && f.Value.Set("1") != nil {
			t.Errorf("cannot set --%s", f.Name)
		}
	})
	for field, value := range reflect.ValueOf(cfg).Fields() {
		if value.IsZero() && field.Name != "Logger" {
			t.Errorf("no flag sets Config.%s", field.Name)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestOutputThatCannotBeWrittenFailsTheCommand(t *testing.T) {
	if status := run(t.Context(), []string{"version"}, nil, nil, fullDisk{}, io.Discard); status != exitFailed {
		t.Fatalf("exit status %d", status)
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	for answer, want := range map[string]error{"y\n": nil, "YES \r\n": nil, "\n": errDeclined, "": errDeclined, "yet\n": errDeclined} {
		p := process{stdin: strings.NewReader(answer), stderr: io.Discard}
		if err := p.confirm(t.Context(), "Sure?"); !errors.Is(err, want) {
			t.Errorf("answer %q: %v, want %v", answer, err, want)
		}
	}
}
