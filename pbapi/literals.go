package pbapi

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// The fields of riakpb.Props have the names of the service's properties. So a
// property is translated by its field's kind, and a new one needs only a field.

// firstAddition is the lowest number of a field that Riak lacks.
const firstAddition = 1000

// propsOf returns the properties that are present, as the service's literals.
func propsOf(sent *riakpb.Props) (service.Props, error) {
	switch {
	case len(sent.Precommit)+len(sent.Postcommit) > 0:
		return nil, refuse("Invalid bucket properties: kvd has no commit hooks")
	case sent.GetRepl() != riakpb.Props_OFF:
		return nil, refuse("Invalid bucket properties: kvd has no replication between clusters")
	}
	props := service.Props{}
	for field, value := range sent.ProtoReflect().Range {
		name := string(field.Name())
		switch field.Kind() {
		case protoreflect.BoolKind:
			props[name] = strconv.FormatBool(value.Bool())
		case protoreflect.Uint32Kind:
			props[name] = numberLiteral(uint32(value.Uint()))
		case protoreflect.BytesKind:
			props[name] = strconv.Quote(string(value.Bytes()))
		case protoreflect.MessageKind:
			f := value.Message().Interface().(*riakpb.ModFun) // there are no hooks
			props[name] = fmt.Sprintf(`{"fun":%q,"mod":%q}`, f.Function, f.Module)
		}
	}
	delete(props, "has_precommit")
	delete(props, "has_postcommit")
	return props, nil
}

func numberLiteral(number uint32) string {
	text := riakpb.FormatQuorum(number)
	if _, err := strconv.ParseUint(text, 10, 32); err != nil {
		return strconv.Quote(text)
	}
	return text
}

// describeProps reverses propsOf, and leaves out the properties that have no field.
func (c *conn) describeProps(props service.Props) *riakpb.Props {
	described := &riakpb.Props{HasPrecommit: new(true), HasPostcommit: new(true)}
	message := described.ProtoReflect()
	for name, literal := range props {
		field := message.Descriptor().Fields().ByName(protoreflect.Name(name))
		if field == nil || field.IsList() || field.Number() >= firstAddition && !c.additions {
			continue
		}
		// The service has checked each literal before storing it.
		word := strings.Trim(literal, `"`)
		switch field.Kind() {
		case protoreflect.BoolKind:
			message.Set(field, protoreflect.ValueOfBool(word == "true"))
		case protoreflect.Uint32Kind:
			number, _ := riakpb.ParseQuorum(word)
			message.Set(field, protoreflect.ValueOfUint32(number))
		case protoreflect.BytesKind:
			message.Set(field, protoreflect.ValueOfBytes([]byte(word)))
		case protoreflect.MessageKind:
			var f struct{ Mod, Fun string }
			_ = json.Unmarshal([]byte(literal), &f)
			modFun := &riakpb.ModFun{Module: []byte(f.Mod), Function: []byte(f.Fun)}
			message.Set(field, protoreflect.ValueOfMessage(modFun.ProtoReflect()))
		}
	}
	return described
}
