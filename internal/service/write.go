package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// A TTL is the seconds until a value expires, or Never. Zero leaves that to the bucket.
type TTL int64

const (
	// Never overrides a bucket's ttl.
	Never TTL = -1
	// MaxTTL is a hundred years.
	MaxTTL TTL = 100 * 365 * 24 * 60 * 60
)

var errBadTTL = fmt.Errorf(`a ttl must be "never" or whole seconds from 1 to %d`, MaxTTL)

// A Write is a put or a delete, as the client asks for it.
type Write struct {
	Key     object.Key
	Options Options
	// Context, from a read of this key, is what the write replaces.
	Context string
	// IdempotencyKey makes the write take effect once, however often it is repeated, through whichever node.
	IdempotencyKey string
	Condition      Condition

	// The rest is for a put alone.

	// Content need not be in normal form: see object.Content.Normalize.
	Content *object.Content
	// At most one of TTL and Expires may be set. Expires takes the place of the content's own.
	TTL     TTL
	Expires time.Time
	// LargeMetadata allows more metadata than the headers of a response should carry.
	LargeMetadata bool
	// GenerateKey stores the value under a new name, which the Key must leave empty.
	GenerateKey bool
	// ReadBack reads the key once the value is stored.
	ReadBack bool
}

// A Pending is a write that has passed every check but that of its value. It is committed at most once.
type Pending struct {
	service *Service
	verb    Verb
	write   coordinator.Write
	policy  policy

	idempotencyKey string
	condition      condition
	// ttl is the request's own, and 0 if it leaves expiry to the bucket.
	ttl      TTL
	readBack bool
	usage    usage
}

// Delete removes what the write's context covers. Without a context it removes
// what a read finds, and fails with NotFound if that is no value.
func (r *Request) Delete(ctx context.Context, w Write) (Written, error) {
	return r.write(ctx, r.takeID(), Delete, w, r.ownUsage())
}

// write prepares and runs a put whose value is at hand, or a delete.
func (r *Request) write(ctx context.Context, id object.RequestID, verb Verb, w Write, u usage) (Written, error) {
	p, err := r.prepare(id, verb, w, u)
	switch {
	case err != nil:
		return Written{ID: id}, err
	case verb == Put:
		return p.Commit(ctx, w.Content.Value)
	default:
		return p.run(ctx)
	}
}

// PreparePut is the first half of a put, and Commit the second. Between them a protocol
// receives the value, which it thus never reads in vain.
func (r *Request) PreparePut(w Write) (*Pending, error) {
	return r.prepare(r.takeID(), Put, w, r.ownUsage())
}

// prepare makes every check that does not need the value. All puts and deletes pass it, in a batch or not.
func (r *Request) prepare(id object.RequestID, verb Verb, w Write, u usage) (*Pending, error) {
	key := w.Key
	key.Type = storedType(key.Type)
	if err := w.checkShape(verb); err != nil {
		return nil, err
	}
	if err := r.caller.Authorize(WriteHere, key); err != nil {
		return nil, err
	}
	policy, err := r.service.policy(verb, key, w.Options)
	if err != nil {
		return nil, err
	}
	p := &Pending{
		service: r.service, verb: verb, policy: policy, idempotencyKey: w.IdempotencyKey, ttl: w.TTL, readBack: w.ReadBack, usage: u,
		write: coordinator.Write{
			Key: key, ID: id, Keyed: w.IdempotencyKey != "", LastWriteWins: policy.lastWriteWins,
			Quorums: policy.write, ReadQuorums: policy.read, Timeout: policy.timeout, Bulk: u.bulk, Agreed: policy.datatype != 0,
		},
	}
	var contextErr, conditionErr, contentErr error
	p.write.Context, contextErr = parseContext(w.Context, key)
	p.condition, conditionErr = parseCondition(w.Condition, key)
	p.write.Condition = p.condition.judged
	p.write.Agreed = p.write.Agreed || p.write.Context != nil && p.write.Context.Typed
	if verb == Put {
		p.write.Content, contentErr = w.content()
	}
	if err := cmp.Or(contextErr, conditionErr, contentErr); err != nil {
		return nil, err
	}
	if ttl := cmp.Or(w.TTL, policy.ttl); verb == Put && ttl > 0 && p.write.Content.Expires == 0 {
		p.write.TTL = time.Duration(ttl) * time.Second
	}
	return p, nil
}

// checkShape refuses a bad key, and fields that do not go with the verb or with each other.
func (w Write) checkShape(verb Verb) error {
	key := w.Key
	if w.GenerateKey {
		key.Name = cmp.Or(key.Name, "-")
	}
	switch err := key.Validate(); {
	case err != nil:
		return badInput("%v", err)
	case verb != Get && verb != Put && verb != Delete:
		return badInput(`"op" is %.40q; it must be get, put or delete`, verb)
	case verb == Put && w.Content == nil:
		return badInput(`a put needs "content", such as {"value":"hello"}`)
	case verb != Put && (w.Content != nil || w.TTL != 0 || !w.Expires.IsZero()):
		return badInput(`only a put takes "content" and "ttl"`)
	case w.GenerateKey && (verb != Put || w.Key.Name != ""):
		return badInput("only a put without a key can have one generated")
	case w.TTL != 0 && (!w.Expires.IsZero() || w.Content.Expires != 0):
		return badInput(`a put takes "ttl" or "expires", not both`)
	case w.TTL < Never || w.TTL > MaxTTL:
		return badInput("%v", errBadTTL)
	case verb == Get && (w.Context != "" || w.IdempotencyKey != ""):
		return badInput(`a get takes neither "context" nor "idempotency_key"`)
	case verb == Get && w.Condition.isSet():
		return badInput("a get takes no condition")
	}
	return nil
}

// parseContext returns nil for an empty token.
func parseContext(token string, key object.Key) (*vclock.Context, error) {
	if token == "" {
		return nil, nil
	}
	seen, err := vclock.ParseToken(token, key.Bytes())
	if err != nil {
		return nil, badInput("%v; send it exactly as a read of this key returned it (X-Riak-Vclock)", err)
	}
	return &seen, nil
}

// content returns what a put stores.
func (w Write) content() (*object.Content, error) {
	content, err := w.Content.Normalize(cmp.Or(len(w.Key.Name), object.Base62Bytes))
	if err == nil && !w.LargeMetadata {
		err = content.CheckHeaders()
	}
	if err == nil && !w.Expires.IsZero() {
		content.Expires, err = object.ExpiryAt(w.Expires)
	}
	if err == nil {
		content.Part = object.Whole
		return content, nil
	}
	kind := BadInput
	if _, ok := errors.AsType[object.MediaTypeError](err); ok {
		kind = BadMediaType
	} else if _, ok := errors.AsType[object.SizeError](err); ok {
		kind = TooLarge
	}
	return nil, refuse(kind, "%v", err)
}
