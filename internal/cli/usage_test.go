package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/internal/cli/settings"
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
		"leave --url 127.0.0.1:0,127.0.0.1:0":    "names several",
		"init":                                   "DIR is missing",
		"init DIR":                               "HOST is missing",
		"init DIR a ":                            "HOST is empty",
		"init 127.0.0.1 127.0.0.2":               "name the DIR",
		"token":                                  "create, list, rotate or revoke",
		"token delete x":                         `unknown command "delete"`,
		"token create":                           "NAME is missing",
		"token create a/b --read x":              "no name for a token",
		"token create a --write logs*":           "write BUCKET, TYPE/BUCKET",
		"status --token x":                       "did you mean --token-file?",
		"status --ca DIR":                        "--ca: open",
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
	manual := readText(t, "../../docs/commands.md") + readText(t, "../../docs/settings.md")
	for commands := slices.Clone(rootCommand(&process{}).Commands()); len(commands) > 0; commands = commands[1:] {
		cmd := commands[0]
		if commands = append(commands, cmd.Commands()...); cmd.Name() == "help" {
			continue
		}
		start(t, nil, append(strings.Fields(cmd.CommandPath())[1:], "--help")...).exits(exitDone, "Examples:", "  "+cmd.CommandPath())
		wanted := []string{cmd.Parent().CommandPath() + " " + cmd.Use}
		cmd.Flags().VisitAll(func(f *pflag.Flag) { wanted = append(wanted, "--"+f.Name) })
		for _, phrase := range wanted {
			if !strings.Contains(manual, phrase) {
				t.Errorf("docs/commands.md does not mention %q of %s", phrase, cmd.CommandPath())
			}
		}
	}
}

func TestTheManualListsExactlyTheSettingsOfServe(t *testing.T) {
	manual := readText(t, "../../docs/settings.md")
	flags := serveCommand(&process{}).Flags()
	var listed []string
	for _, row := range regexp.MustCompile(`(?m)^\| --([a-z-]+)[^|]*\|([^|]*)\|([^|]*)\|([^|]*)\|`).FindAllStringSubmatch(strings.ReplaceAll(manual, "`", ""), -1) {
		name, variable, key, usual := row[1], strings.TrimSpace(row[2]), strings.TrimSpace(row[3]), strings.TrimSpace(row[4])
		if listed = append(listed, name); variable != settings.Variable(name) || key != name && (name != settings.FileFlag || key != "") {
			t.Errorf("--%s has the variable %q and the key %q", name, variable, key)
		}
		switch f := flags.Lookup(name); {
		case f == nil:
		case usual == "" && slices.Contains([]string{"", "0", "[]"}, f.DefValue):
		case f.Value.Set(usual) != nil || f.Value.String() != f.DefValue:
			t.Errorf("the default of --%s is %q, not %q", name, f.DefValue, usual)
		}
	}
	if want := settings.Names(flags); !slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(want))) {
		t.Errorf("docs/settings.md lists %q, want %q", listed, want)
	}

	example := writeText(t, regexp.MustCompile("(?s)```toml\n(.*?)```").FindStringSubmatch(manual)[1])
	if err := settings.Fill(serveCommand(&process{}).Flags(), []string{"KVD_CONFIG=" + example}); err != nil {
		t.Errorf("the example is refused: %v", err)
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
