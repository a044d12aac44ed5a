// Package mediatype converts between a Content-Type and the two parts of it that kvd stores.
package mediatype

import (
	"cmp"
	"fmt"
	"mime"
	"strings"
)

// Default is the type of a value that names none.
const Default = "application/octet-stream"

// Split returns the media type and the charset, which keeps its quotes as it does in Riak.
func Split(contentType string) (mediaType, charset string, err error) {
	mediaType, params, err := mime.ParseMediaType(cmp.Or(contentType, Default))
	charset = params["charset"]
	if err != nil || !strings.Contains(mediaType, "/") || strings.ContainsFunc(charset, outsideToken) {
		return "", "", fmt.Errorf("the content type is %.100q; it must look like text/plain or text/plain; charset=utf-8", contentType)
	}
	if charset != "" && strings.Contains(contentType, `"`+charset+`"`) {
		charset = `"` + charset + `"`
	}
	return mediaType, charset, nil
}

func outsideToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`()<>@,;:\"/[]?={}`, r)
}

// Join reverses Split.
func Join(mediaType, charset string) string {
	if mediaType = cmp.Or(mediaType, Default); charset != "" {
		return mediaType + "; charset=" + charset
	}
	return mediaType
}
