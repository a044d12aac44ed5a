package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"unicode/utf8"
)

// SkimBatch reads a Batch that is spelled in the usual way, in one pass: encoding/json
// goes over each value five times, which costs more than storing it does.
//
// It reports false for all else, such as a mistake, too many operations or a field's
// name in capitals. Only encoding/json can then say what the document means.
func SkimBatch(data []byte) ([]Op, bool) {
	s, ops := &skimmer{rest: data}, []Op{}
	ok := s.take('{') && s.name("ops") && s.list('[', ']', func() bool {
		ops = append(ops, Op{})
		return len(ops) <= MaxBatchOps && s.op(&ops[len(ops)-1])
	})
	return ops, ok && s.take('}') && s.ended()
}

// A skimmer reads the structure of a document and its plain strings, and has
// encoding/json decode each other value. A method reports whether it found what it reads.
type skimmer struct{ rest, scratch []byte }

func (s *skimmer) op(op *Op) bool {
	return s.object(func(field []byte) bool {
		switch string(field) {
		case "op":
			return skimText(s, &op.Verb)
		case "type":
			return s.bytes(&op.Type)
		case "bucket":
			return s.bytes(&op.Bucket)
		case "key":
			return s.bytes(&op.Key)
		case "content":
			if op.Content == nil {
				op.Content = new(Content)
			}
			return s.content(op.Content)
		case "ttl":
			return decodeNext(s, &op.TTL)
		case "context":
			return skimText(s, &op.Context)
		case "idempotency_key":
			return s.bytes(&op.IdempotencyKey)
		case "r":
			return skimText(s, &op.R)
		case "w":
			return skimText(s, &op.W)
		case "pr":
			return skimText(s, &op.PR)
		case "pw":
			return skimText(s, &op.PW)
		case "sloppy_quorum":
			return decodeNext(s, &op.SloppyQuorum)
		}
		return false
	})
}

func (s *skimmer) content(c *Content) bool {
	return s.object(func(field []byte) bool {
		switch string(field) {
		case "value":
			return s.bytes(&c.Value)
		case "media_type":
			return skimText(s, &c.MediaType)
		case "charset":
			return skimText(s, &c.Charset)
		case "encoding":
			return s.bytes(&c.Encoding)
		case "meta":
			return decodeNext(s, &c.Meta)
		case "indexes":
			return decodeNext(s, &c.Indexes)
		case "links":
			return decodeNext(s, &c.Links)
		case "expires":
			return decodeNext(s, &c.Expires)
		}
		return false
	})
}

func (s *skimmer) bytes(b *Bytes) bool {
	from := *s
	if plain, ok := s.plainBytes(); ok {
		*b = plain
		return true
	}
	*s = from
	return decodeNext(s, b)
}

// plainBytes reads either form of Bytes, if it has no escapes.
func (s *skimmer) plainBytes() (Bytes, bool) {
	if !s.take('{') {
		text, ok := s.plain()
		return Bytes(text), ok
	}
	if !s.name("base64") {
		return "", false
	}
	text, ok := s.quoted()
	if !ok || !s.take('}') {
		return "", false
	}
	// The decoder refuses all that plain would, except line breaks, which it skips.
	raw, err := base64.StdEncoding.AppendDecode(s.scratch[:0], text)
	s.scratch = raw
	return Bytes(raw), err == nil && len(text) == base64.StdEncoding.EncodedLen(len(raw))
}

func skimText[T ~string](s *skimmer, into *T) bool {
	from := *s
	if text, ok := s.plain(); ok {
		*into = T(text)
		return true
	}
	*s = from
	return decodeNext(s, into)
}

func decodeNext[T any](s *skimmer, into *T) bool {
	decoder := json.NewDecoder(bytes.NewReader(s.rest))
	err := decoder.Decode(into)
	s.rest = s.rest[decoder.InputOffset():]
	return err == nil
}

func (s *skimmer) object(value func(field []byte) bool) bool {
	return s.list('{', '}', func() bool {
		field, ok := s.quoted()
		return ok && s.take(':') && value(field)
	})
}

func (s *skimmer) list(opening, closing byte, item func() bool) bool {
	if !s.take(opening) {
		return false
	}
	for first := true; !s.take(closing); first = false {
		if !first && !s.take(',') || !item() {
			return false
		}
	}
	return true
}

func (s *skimmer) name(want string) bool {
	field, ok := s.quoted()
	return ok && string(field) == want && s.take(':')
}

// plain reads a string that means just its own bytes.
func (s *skimmer) plain() ([]byte, bool) {
	text, ok := s.quoted()
	for _, c := range text {
		if c < ' ' || c == '\\' {
			return nil, false
		}
	}
	return text, ok && utf8.Valid(text)
}

// quoted reads from one quotation mark to the next, with no regard for escapes.
func (s *skimmer) quoted() (text []byte, ok bool) {
	if s.take('"') {
		text, s.rest, ok = bytes.Cut(s.rest, []byte(`"`))
	}
	return text, ok
}

func (s *skimmer) take(c byte) bool {
	if s.ended() || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// ended skips white space, and reports whether nothing follows it.
func (s *skimmer) ended() bool {
	for len(s.rest) > 0 && (s.rest[0] == ' ' || s.rest[0] == '\n' || s.rest[0] == '\r' || s.rest[0] == '\t') {
		s.rest = s.rest[1:]
	}
	return len(s.rest) == 0
}
