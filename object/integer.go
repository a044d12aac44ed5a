package object

import (
	"cmp"
	"strings"
)

// NormalInteger returns an _int term without a plus or leading zeros, and with no
// sign if it is 0. It fails unless the text is a decimal integer that fits in a term.
func NormalInteger(text string) (term string, ok bool) {
	digits, negative := strings.CutPrefix(text, "-")
	if !negative {
		digits = strings.TrimPrefix(text, "+")
	}
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return "", false
	}
	term = cmp.Or(strings.TrimLeft(digits, "0"), "0")
	if negative && term != "0" {
		term = "-" + term
	}
	return term, len(term) <= MaxTermBytes
}

// compareIntegers orders normal _int terms by their values.
func compareIntegers(a, b string) int {
	aNegative, bNegative := a[0] == '-', b[0] == '-'
	switch {
	case aNegative && bNegative:
		a, b = b, a
	case aNegative:
		return -1
	case bNegative:
		return 1
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
