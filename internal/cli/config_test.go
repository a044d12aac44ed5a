package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAnErrorInTheSettingsNamesTheConfigFile(t *testing.T) {
	data := "data = '" + filepath.Join(t.TempDir(), "data") + "'\n"
	for text, want := range map[string][2]string{
		"":                      {"--data DIR is required", "has no settings"},
		"# data = 'x'\n":        {"--data DIR is required", "has no settings"},
		"name = 'a'\n":          {"--data DIR is required", "sets name"},
		"data = ''\n":           {"--data DIR is required", "sets data"},
		data + "replicas = 99":  {"replicas must be from 1", "sets data, replicas"},
		data + "weight = 0":     {"weight cannot be", "sets data, weight"},
		data + "replace = 'me'": {"also name a peer", "sets data, replace"},
	} {
		file := writeText(t, text)
		start(t, small, "serve", "--config", file).exits(exitUsage, want[0], "the config file "+file+" "+want[1]+"\n")
	}
	file := writeText(t, "replicas = 0")
	start(t, append([]string{"KVD_CONFIG=" + file}, small...), "dev").exits(exitUsage, "the config file "+file+" sets replicas\n")
	start(t, small, "serve", "--config", "").exits(exitUsage, "--config is empty")
	if said := start(t, small, "serve").exits(exitUsage).stderr.String(); strings.Contains(said, "config file") {
		t.Errorf("without a file: %s", said)
	}
}

func TestAnEmptyConfigFileIsNoErrorByItself(t *testing.T) {
	t.Parallel()
	serveNew(t, "a", "--config", writeText(t, "")).stop()
}
