package strict

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/transform"
)

// A field's name may be in any case, so "key" beside "KEY" is a repeat.
var options = json.JoinOptions(
	json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true), jsonv1.MatchCaseSensitiveDelimiter(true), json.WithUnmarshalers(apiReaders),
)

// Document is Object for a whole file or body, as any editor may have saved it.
// An error in the syntax names its line.
func Document[T any](data []byte, into *T) error {
	// Only a byte order mark starts outside ASCII, so a large batch is seldom copied.
	if len(data) > 0 && data[0] > '~' {
		converted, _, err := transform.Bytes(Text(), data)
		if err != nil {
			return err
		}
		data = converted
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return ErrEmpty
	}
	err := Object(data, into)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(syntax.ByteOffset, int64(len(data)))], []byte("\n")), err)
	}
	return err
}

// ErrEmpty says that a document has nothing but white space.
var ErrEmpty = errors.New("it is empty")

// Object decodes exactly one JSON object in UTF-8. It refuses a field that is
// unknown or repeated, and a string that is not Unicode.
func Object[T any](data []byte, into *T) error {
	if value := jsontext.Value(data); value.Kind() == 'n' && value.IsValid() {
		return errors.New("it must be a JSON object, not null")
	}
	if err := json.Unmarshal(data, into, options); err != nil {
		return &flaw{explain(err), err}
	}
	return nil
}

// A flaw words the library's error in terms of the document, and not of Go's types.
type flaw struct {
	sentence string
	cause    error
}

func (f *flaw) Error() string { return f.sentence }
func (f *flaw) Unwrap() error { return f.cause }

func explain(err error) string {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch cause := syntax.Err.Error(); {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return fmt.Sprintf("the field %.100q is given twice", path(syntax.JSONPointer))
		case errors.Is(err, io.ErrUnexpectedEOF):
			return "it stops in the middle of an object"
		case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "surrogate"):
			return fmt.Sprintf(`a string is not valid Unicode (%.100s); save the text as UTF-8, and write other bytes as {"base64":"..."}`, cause)
		default:
			return fmt.Sprintf("it is not valid JSON in UTF-8: %.200s", cause)
		}
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err.Error()
	}
	switch field := path(semantic.JSONPointer); {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Sprintf("unknown field %.100q", field)
	case semantic.Err != nil:
		return fmt.Sprintf("in the field %.100q: %.200s", field, semantic.Err)
	case field == "":
		return "it must be a JSON object, not a JSON " + kindName(semantic.JSONKind)
	default:
		return fmt.Sprintf("the field %.100q cannot be a JSON %s", field, kindName(semantic.JSONKind))
	}
}

// path writes /ops/1/key as ops[1].key.
func path(pointer jsontext.Pointer) string {
	var b strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			b.WriteString("[" + token + "]")
		} else {
			b.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "bool"
	default:
		return kind.String()
	}
}
