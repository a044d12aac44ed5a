// Package settings lets the environment and a TOML file fill in flags. A flag is
// the only definition of a setting: --retry-window is also KVD_RETRY_WINDOW, and
// retry-window in the file, and its one parser reads all three.
package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const (
	// FileFlag is the flag that names the TOML file, in commands that take one.
	FileFlag = "config"

	envPrefix  = "KVD_"
	annotation = "setting"
	// readAnnotation is on the FileFlag once its file has been read, and lists the keys in it.
	readAnnotation = "read"
)

// Declare makes settings of the flags defined so far. Later ones, such as --force,
// count only on the command line, where they cannot be forgotten.
func Declare(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) { f.Annotations = map[string][]string{annotation: nil} })
}

// Names lists the flags that are settings.
func Names(flags *pflag.FlagSet) []string {
	var names []string
	flags.VisitAll(func(f *pflag.Flag) {
		if _, declared := f.Annotations[annotation]; declared {
			names = append(names, f.Name)
		}
	})
	return names
}

// Variable returns the name of a setting in the environment.
func Variable(name string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Lookup returns a setting's value in environ, or "".
func Lookup(environ []string, name string) string {
	for _, entry := range environ {
		if value, found := strings.CutPrefix(entry, Variable(name)+"="); found && value != "" {
			return value
		}
	}
	return ""
}

// Fill gives each setting that the command line left out its value from environ
// (in the form of os.Environ), or failing that from the file. An empty variable
// counts as unset.
func Fill(flags *pflag.FlagSet, environ []string) error {
	for _, name := range Names(flags) {
		if value := Lookup(environ, name); value != "" {
			if err := fill(flags.Lookup(name), value); err != nil {
				return fmt.Errorf("%s: %w", Variable(name), err)
			}
		}
	}
	if file := flags.Lookup(FileFlag); file != nil && file.Changed {
		if file.Value.String() == "" {
			return fmt.Errorf("--%s is empty", FileFlag)
		}
		if err := fillFromFile(flags, file.Value.String()); err != nil {
			return fmt.Errorf("config file %s: %w", file.Value, err)
		}
	}
	return nil
}

// DescribeFile says what the config file has in it, or returns "" if none was read. It goes with
// an error in the settings, which names a flag although the fault may be in the file.
func DescribeFile(flags *pflag.FlagSet) string {
	file := flags.Lookup(FileFlag)
	if file == nil {
		return ""
	}
	switch keys, read := file.Annotations[readAnnotation]; {
	case !read:
		return ""
	case len(keys) == 0:
		return fmt.Sprintf("the config file %s has no settings", file.Value)
	default:
		return fmt.Sprintf("the config file %s sets %s", file.Value, strings.Join(keys, ", "))
	}
}

// fill sets a flag unless a source that ranks higher has.
func fill(f *pflag.Flag, value string) error {
	if f.Changed {
		return nil
	}
	if strings.HasPrefix(value, "~/") { // or a directory named ~ would be made
		return fmt.Errorf("only a shell knows what the ~ in %q means; write the whole path", value)
	}
	if err := f.Value.Set(value); err != nil {
		return Invalid(f, value, err)
	}
	f.Changed = true
	return nil
}

// Invalid words a parser's error for the person who wrote the value.
func Invalid(f *pflag.Flag, value string, cause error) error {
	wanted, common := map[string]string{
		"int":      "a whole number",
		"bool":     "true or false",
		"duration": "a duration such as 90s, 5m or 24h",
	}[f.Value.Type()]
	if common {
		return fmt.Errorf("%q is not %s", value, wanted)
	}
	return fmt.Errorf("%q is not valid: %w", value, cause)
}

// Unknown returns the KVD_ variables that are none of the named settings, and an
// error if one looks like a misspelling. The rest cannot be errors: Kubernetes, for
// one, sets KVD_PORT and the like for a service named kvd.
func Unknown(environ, names []string) ([]string, error) {
	var unknown []string
	for _, entry := range environ {
		variable, _, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, envPrefix)
		if !ours || slices.ContainsFunc(names, func(known string) bool { return Variable(known) == variable }) {
			continue
		}
		if meant, found := misspelt(name, names); found {
			return nil, fmt.Errorf("%s is not a setting; did you mean %s?", variable, Variable(meant))
		}
		unknown = append(unknown, variable)
	}
	return unknown, nil
}
