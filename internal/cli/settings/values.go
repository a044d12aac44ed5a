package settings

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// Decimal has the numeric flags read as people write numbers. Left alone they
// follow Go's syntax, in which 010 is eight, and NaN is a number.
func Decimal(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		if kind := f.Value.Type(); kind == "int" || kind == "float64" {
			f.Value = decimal{f.Value}
		}
	})
}

type decimal struct{ pflag.Value }

// decimalNumber captures the sign, and the number without its leading zeros.
var decimalNumber = regexp.MustCompile(`^\s*([-+]?)0*(\d+(?:\.\d+)?)\s*$`)

func (d decimal) Set(text string) error {
	m := decimalNumber.FindStringSubmatch(text)
	if m == nil {
		return errors.New("write a number in decimal digits")
	}
	return d.Value.Set(m[1] + m[2])
}

// A Size is a flag's number of bytes, written like 4096, 16MiB or 1.5GB.
type Size int64

// foreignDigits finds what the library would misread: a German 1,5GB as 15GB, and 4.096 as 4 bytes.
var foreignDigits = regexp.MustCompile(`,|\.\d*\s*[Bb]?\s*$`)

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || n > math.MaxInt64 || foreignDigits.MatchString(text) {
		return errors.New("write a size such as 4096, 16MiB or 1.5GB")
	}
	*s = Size(n)
	return nil
}

// String implements pflag.Value.
func (s Size) String() string {
	if s == 0 {
		return "0"
	}
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(s)))
}

// Type implements pflag.Value.
func (Size) Type() string { return "size" }

// A Choice is a flag's one word out of a few.
type Choice struct {
	Word string
	Of   []string
}

// Set implements pflag.Value.
func (c *Choice) Set(word string) error {
	word = strings.ToLower(word)
	if !slices.Contains(c.Of, word) {
		return fmt.Errorf("choose one of %s", strings.Join(c.Of, ", "))
	}
	c.Word = word
	return nil
}

// String implements pflag.Value.
func (c *Choice) String() string { return c.Word }

// Type implements pflag.Value.
func (c *Choice) Type() string { return "choice" }
