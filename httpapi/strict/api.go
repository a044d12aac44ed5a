package strict

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/httpapi/api"
)

// apiReaders decode the types of package api. They are not methods of those
// types, because the Go client, which shares them, needs only the standard library.
var apiReaders = json.JoinUnmarshalers(
	json.UnmarshalFromFunc(readBytes), json.UnmarshalFromFunc(readContent), json.UnmarshalFromFunc(readMeta), json.UnmarshalFromFunc(readLink),
	json.UnmarshalFromFunc(readPair), json.UnmarshalFromFunc(readOperation),
)

// readBytes takes null for no bytes. Where that would be a misreading, decode into a pointer.
func readBytes(in *jsontext.Decoder, b *api.Bytes) error {
	if in.PeekKind() == '{' {
		var wrapped struct {
			Base64 *string `json:"base64"`
		}
		err := json.UnmarshalDecode(in, &wrapped)
		if _, malformed := errors.AsType[*jsontext.SyntacticError](err); malformed {
			return err
		}
		if err != nil || wrapped.Base64 == nil {
			return api.ErrNotBytes
		}
		// Unlike the JSON library, this takes the line breaks that many tools put in.
		raw, err := base64.StdEncoding.DecodeString(*wrapped.Base64)
		if err != nil {
			return fmt.Errorf("%w: %w", api.ErrNotBytes, err)
		}
		*b = api.Bytes(raw)
		return nil
	}
	switch token, err := in.ReadToken(); {
	case err != nil:
		return err
	case token.Kind() == '"':
		*b = api.Bytes(token.String())
	case token.Kind() != 'n':
		return api.ErrNotBytes
	}
	return nil
}

// readMeta reads metadata outside an api.Content, as in a line to import.
func readMeta(in *jsontext.Decoder, m *map[string]api.Bytes) error {
	if in.PeekKind() != '{' {
		return errors.ErrUnsupported // leaves a null, or the error for anything else, to the library
	}
	r := contentReader{content: &api.Content{}}
	err := r.readMeta(in)
	*m = r.content.Meta
	return cmp.Or(err, api.CheckNames(*m))
}

func readPair(in *jsontext.Decoder, p *api.Pair) error {
	var given struct {
		Name  *api.Bytes `json:"name"`
		Value *api.Bytes `json:"value"`
	}
	if err := json.UnmarshalDecode(in, &given); err != nil {
		return err
	}
	if given.Name == nil || given.Value == nil {
		return errors.New("an entry needs a name and a value")
	}
	*p = api.Pair{Name: *given.Name, Value: *given.Value}
	return nil
}

func readLink(in *jsontext.Decoder, l *api.Link) error {
	type plain api.Link
	if err := json.UnmarshalDecode(in, (*plain)(l)); err != nil {
		return err
	}
	if l.Bucket == "" || l.Key == "" {
		return errors.New("a link needs a bucket and a key")
	}
	return nil
}
