package pbapi

import (
	"cmp"
	"errors"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// receive reads the message of an admitted request. The result shares no memory with the connection.
func (c *conn) receive(message proto.Message) error {
	read := c.readSmall
	if c.unread > bufferBytes {
		read = c.readLarge
	}
	encoded, err := read()
	if err != nil {
		return err
	}
	fields, err := countFields(encoded, message.ProtoReflect().Descriptor(), 1)
	if err != nil {
		return err
	}
	if err := c.request.Hold(int64(min(len(encoded), bufferBytes) + fields*fieldBytes)); err != nil {
		return err
	}
	return decode(encoded, message)
}

func decode(encoded []byte, message proto.Message) error {
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(encoded, message); err != nil {
		return malformed(err)
	}
	return nil
}

func malformed(err error) error { return refuse("the message is malformed: %v", err) }

// readSmall returns a message that fits the connection's buffer, and is valid until the next read.
func (c *conn) readSmall() ([]byte, error) {
	encoded, err := c.in.Peek(int(c.unread))
	if err != nil {
		return nil, c.brokeOff(err)
	}
	_, _ = c.in.Discard(len(encoded)) // they are in the buffer
	c.unread = 0
	return encoded, nil
}

// readLarge makes room only as bytes arrive, so that a length alone cannot take the node's memory.
func (c *conn) readLarge() ([]byte, error) {
	var encoded []byte
	for c.unread > 0 {
		have := len(encoded)
		more := min(int64(max(have, 2*bufferBytes)), c.unread)
		if err := c.request.Hold(more); err != nil {
			return nil, err
		}
		grown := make([]byte, int64(have)+more)
		copy(grown, encoded)
		if _, err := io.ReadFull(c.in, grown[have:]); err != nil {
			return nil, c.brokeOff(err)
		}
		encoded, c.unread = grown, c.unread-more
	}
	return encoded, nil
}

func (c *conn) brokeOff(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return c.hangUp("the frame did not arrive within %v", maxTransferTime)
	}
	return c.hangUp("the frame broke off: %v", err)
}

// countFields returns how many fields a message has, with those of the messages in it. It allocates nothing.
func countFields(encoded []byte, message protoreflect.MessageDescriptor, depth int) (count int, err error) {
	if depth > maxDepth {
		return 0, refuse("the message is nested more than %d deep", maxDepth)
	}
	for len(encoded) > 0 {
		number, wireType, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return 0, malformed(protowire.ParseError(size))
		}
		nested := 0
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			inner, _ := protowire.ConsumeBytes(encoded[tagSize:])
			nested, err = countFields(inner, field.Message(), depth+1)
		}
		count += 1 + nested
		if err != nil || count > maxFields {
			return 0, cmp.Or(err, refuse("the message has more than %d fields", maxFields))
		}
		encoded = encoded[size:]
	}
	return count, nil
}
