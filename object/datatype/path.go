package datatype

import "encoding/binary"

// A path names a member or a field within a value. It is a list of steps, each a kind, a
// length and a name, so the path of a field is a prefix of the paths of all that it holds.
type path string

// memberKind marks the step to a member of a set. A flag is a set that has the empty member or none.
const memberKind Kind = 0

func (p path) field(f Field) path {
	return p + path(binary.AppendUvarint([]byte{byte(f.Kind)}, uint64(len(f.Name)))) + path(f.Name)
}

func (p path) member(name string) path { return p.field(Field{name, memberKind}) }

// cut splits off the first step, which must be spelt as field spells it.
func (p path) cut() (first Field, rest path, ok bool) {
	if p == "" {
		return first, "", false
	}
	size, width := binary.Uvarint([]byte(p[1:min(len(p), 1+binary.MaxVarintLen64)]))
	if width <= 0 || width > 1 && p[width] == 0 || size > uint64(len(p)-1-width) {
		return first, "", false
	}
	end := 1 + width + int(size)
	return Field{string(p[1+width : end]), Kind(p[0])}, p[end:], true
}

// fits reports whether the path can lie in a value of the kind, at a depth of so many maps.
func (p path) fits(kind Kind, depth int) bool {
	step, rest, ok := p.cut()
	switch {
	case !ok:
		return false
	case kind == Map:
		return depth < MaxDepth && step.Kind.FitsInMap() && (rest == "" || rest.fits(step.Kind, depth+1))
	}
	return step.Kind == memberKind && rest == "" && (kind == Set || kind == GSet || kind == Flag && step.Name == "")
}
