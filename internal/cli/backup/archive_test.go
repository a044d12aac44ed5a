package backup

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/kvd/kvd/client"
)

// A shell's redirection, Git and editors change line ends and encodings, and the checksum still proves the content.
func TestABackupIsReadHoweverItWasSaved(t *testing.T) {
	s, b := newSite(t, 1, 1), client.Bucket{Name: "b"}
	file := string(sample(t, objectOf("é", text("two\r\nlines "))))
	crlf := strings.ReplaceAll(file, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	must(t, err)
	for form, saved := range map[string]string{
		"CRLF": crlf, "mixed": strings.Replace(file, "\n", "\r\n", 2), "byte order mark": "\ufeff" + file, "UTF-16": utf16,
		"blank lines": strings.Replace(file, "\n", "\n  \n", 1) + "\r\n\n ",
	} {
		t.Run(form, func(t *testing.T) {
			s := site{Client: s.Client, t: t}
			s.add(b.Key("é"), text("changed"))
			s.restore([]byte(saved))
			wantEqual(t, s.holds(b), map[client.Key][]client.Value{b.Key("é"): {text("two\r\nlines ")}})
		})
	}
}

func TestAnEmptyOrEditedBackupIsCalledThat(t *testing.T) {
	file := sample(t, objectOf("a", text("x")))
	for bad, phrase := range map[string]string{
		"":                          "the file is empty",
		"\ufeff\r\n":                "the file is empty",
		"# monday\n" + string(file): "edited",
		string(bytes.ReplaceAll(file, []byte(`":`), []byte(`": `))):  "edited",
		string(bytes.ReplaceAll(file, []byte(`"x"`), []byte(`"y"`))): "edited",
	} {
		_, err := verify(t, []byte(bad))
		wantError(t, err, phrase)
	}
}
