// Package screen formats what the command shows to people. Whatever came from a
// user or a server goes through Text or Table, so that it cannot steer the terminal.
package screen

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Text returns s as one line, with Go's escapes for all that is not printable UTF-8.
func Text(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && r != utf8.RuneError {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// Table returns the rows as lines of aligned columns.
func Table(rows [][]string) string {
	var aligned, trimmed strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = fmt.Fprint(columns, Text(cell), "\t") // a Builder cannot fail
		}
		_, _ = fmt.Fprintln(columns)
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// Count returns a number with its noun, such as "1 key" or "1,024 copies".
func Count[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Bytes returns a size such as "16 MiB".
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
