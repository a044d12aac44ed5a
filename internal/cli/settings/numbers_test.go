package settings

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
)

func TestNumbersAreReadAsWrittenOrRefused(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ name, flag, variable, file, want string }{
		{name: "n", flag: "010", want: "10"},
		{name: "n", flag: "-0", want: "0"},
		{name: "n", flag: "0x10"},
		{name: "n", flag: "1.000"},
		{name: "n", variable: "08", want: "8"},
		{name: "n", variable: "0b11"},
		{name: "n", file: `n = "010"`, want: "10"},
		{name: "n", file: `n = 1_000`, want: "1000"},
		{name: "n", file: `n = 010`},
		{name: "rate", flag: "00.5", want: "0.5"},
		{name: "rate", flag: "NaN"},
		{name: "size", variable: "010", want: "10B"},
		{name: "size", file: `size = 16.000`},
		{name: "zone", file: `zone = 1 # a rack`, want: "1"},
		{name: "zone", file: `zone = 1_0`},
		{name: "zone", file: `"zone"=0x10`},
		{name: "zone", file: "\xff\xfez\x00o\x00n\x00e\x00=\x00'\x00\x00\xd8'\x00"},
	} {
		path := filepath.Join(t.TempDir(), "kvd.toml")
		if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.Int("n", 7, "")
		flags.Float64("rate", 7, "")
		flags.String("zone", "z", "")
		flags.Var(new(Size), "size", "")
		flags.String(FileFlag, "", "")
		Declare(flags)
		Decimal(flags)
		var err error
		if c.flag != "" {
			err = flags.Set(c.name, c.flag)
		} else {
			err = Fill(flags, []string{Variable(c.name) + "=" + c.variable, Variable(FileFlag) + "=" + path})
		}
		if got := flags.Lookup(c.name).Value.String(); (err != nil) != (c.want == refused) || err == nil && got != c.want {
			t.Errorf("%+v gives %q, %v", c, got, err)
		}
	}
}
