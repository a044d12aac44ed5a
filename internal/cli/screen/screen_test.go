package screen

import "testing"

func TestTextEscapesOnlyWhatCouldSteerATerminal(t *testing.T) {
	for text, want := range map[string]string{
		`Zoë said "日本" \ 100%`: `Zoë said "日本" \ 100%`,
		"a\x1b[2J\r\n\tb":      `a\x1b[2J\r\n\tb`,
		"\x7f\u009b\u202e":     `\x7f\u009b\u202e`,
		"\x9b\xff":             `\x9b\xff`,
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestACellCannotBreakItsTable(t *testing.T) {
	const want = "NAME     N\na\\tb\\nc  1\n"
	if got := Table([][]string{{"NAME", "N"}, {"a\tb\nc", "1"}}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
