// Package mediatype converts between a Content-Type and the two fields in which kvd stores it.
package mediatype

import (
	"cmp"
	"fmt"
	"mime"
	"strings"
)

// Default is the type of a value that names none.
const Default = "application/octet-stream"

// Split returns the media type, in lower case, and the charset, which keeps its quotes as it does in Riak.
//
// If there is any parameter other than the charset, all of them stay on the media type just as they
// were written: formatting them afresh would reorder them, and drop those in encodings that Go lacks.
func Split(contentType string) (mediaType, charset string, err error) {
	switch contentType {
	case "":
		return Default, "", nil
	case Default, "application/json", "text/plain": // most writes
		return contentType, "", nil
	}
	mediaType, params, err := mime.ParseMediaType(contentType)
	_, written, _ := strings.Cut(strings.TrimRight(strings.TrimSpace(contentType), "; \t"), ";")
	charset = params["charset"]
	if err != nil || !strings.Contains(mediaType, "/") || strings.ContainsFunc(charset, outsideToken) || strings.ContainsFunc(written, isControl) {
		return "", "", fmt.Errorf("the Content-Type is %.100q; it must look like text/plain or text/plain; charset=utf-8", contentType)
	}
	if charset != "" && strings.Contains(contentType, `"`+charset+`"`) {
		charset = `"` + charset + `"`
	}
	if written != "" && (charset == "" || strings.Contains(written, ";")) {
		mediaType += ";" + written
	}
	return mediaType, charset, nil
}

func outsideToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`()<>@,;:\"/[]?={}`, r)
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// Join reverses Split. If the media type names a charset itself, that one counts.
func Join(mediaType, charset string) string {
	mediaType = cmp.Or(mediaType, Default)
	if charset == "" {
		return mediaType
	}
	if strings.Contains(mediaType, ";") {
		if _, params, _ := mime.ParseMediaType(mediaType); params["charset"] != "" {
			return mediaType
		}
	}
	return mediaType + "; charset=" + charset
}

// Bare returns a media type from Split without its parameters.
func Bare(mediaType string) string {
	bare, _, _ := strings.Cut(mediaType, ";")
	return bare
}
