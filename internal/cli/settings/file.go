package settings

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"
	"github.com/spf13/pflag"
	"golang.org/x/text/transform"

	"github.com/kvd/kvd/httpapi/strict"
)

// maxFileBytes keeps a wrong path, such as a device's, from filling the memory.
const maxFileBytes = 1 << 20

func fillFromFile(flags *pflag.FlagSet, path string) error {
	entries, err := readFile(path)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(Names(flags), func(name string) bool { return name == FileFlag })
	keys := slices.Sorted(maps.Keys(entries))
	for _, key := range keys {
		e := entries[key]
		if e.nested {
			return fmt.Errorf("%q is a table; write every setting at the top level, as name = value", key)
		}
		if !slices.Contains(names, key) {
			if meant, found := Suggest(key, names); found {
				return fmt.Errorf("%q is not a setting; did you mean %q?", key, meant)
			}
			return fmt.Errorf("%q is not a setting; the settings are %s", key, strings.Join(names, ", "))
		}
		f := flags.Lookup(key)
		switch _, takesList := f.Value.(pflag.SliceValue); {
		case e.list && !takesList:
			return fmt.Errorf("%s takes one value, not a list", key)
		case e.reformatted && (takesList || f.Value.Type() == "string"):
			return fmt.Errorf("%s takes text; put the value in quotes", key)
		case e.grouped:
			return fmt.Errorf("%s would be read as %s; write the number with no separator for thousands", key, e.text)
		case strings.ContainsFunc(e.text, unicode.IsControl):
			return fmt.Errorf("%s has a control character, as a backslash makes in double quotes; write a Windows path in single quotes", key)
		}
		if err := fill(f, e.text); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return flags.SetAnnotation(FileFlag, readAnnotation, keys)
}

func readFile(path string) (entries map[string]entry, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, strict.Text()), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over %s", Size(maxFileBytes))
	}
	err = toml.Unmarshal(text, &entries)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		return nil, fmt.Errorf(`line %d is not TOML in UTF-8, such as name = "text": %s`, syntax.Position.Line, syntax.Message)
	}
	for _, m := range bareNumber.FindAllStringSubmatch(string(text), -1) {
		key, written := m[1], m[2]
		if e, ok := entries[key]; ok && e.text != written {
			e.reformatted, e.grouped = true, thousands.MatchString(written)
			entries[key] = e
		}
	}
	return entries, err
}

var (
	// bareNumber finds how a number was written, which the parser does not tell: 0x10 and 1_6 both reach it as 16.
	bareNumber = regexp.MustCompile(`(?m)^[ \t]*["']?([\w-]+)["']?[ \t]*=[ \t]*([-+\d][\w.+-]*)`)
	thousands  = regexp.MustCompile(`\.\d{3}$`)
)

// An entry is a value from the file, as it would be written after a flag.
type entry struct {
	text         string
	list, nested bool
	// reformatted says that text may not be what the file has, as 1.10 becomes 1.1.
	reformatted bool
	// grouped says that the file has a number like 16.000, which TOML reads as 16.
	grouped bool
}

// UnmarshalTOML implements toml.Unmarshaler.
func (e *entry) UnmarshalTOML(value any) error {
	switch value := value.(type) {
	case map[string]any, []map[string]any:
		e.nested = true
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			text, quoted := item.(string)
			items[i], e.reformatted = text, e.reformatted || !quoted
		}
		e.text, e.list = strings.Join(items, ","), true
	case string, int64:
		e.text = fmt.Sprint(value)
	case float64:
		e.text, e.reformatted = strconv.FormatFloat(value, 'f', -1, 64), true
	default:
		e.text, e.reformatted = fmt.Sprint(value), true
	}
	return nil
}
