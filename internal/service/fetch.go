package service

import (
	"context"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// Fetched is the value of a data type.
type Fetched struct {
	// Value has its Kind even if the key was NotFound.
	Value datatype.Value
	// Context is for an update that removes, in base64. Only sets and maps have one.
	Context string
	// Expires is zero if the value never does.
	Expires time.Time
	// Sloppy says that a fallback counted toward the quorum.
	Sloppy bool
}

// Datatype returns the kind of the values in a bucket: that of its type, or in the default type a counter.
// It checks no rights. It fails with NoDatatype or NoCounters if the bucket can hold none.
func (s *Service) Datatype(bucketType, bucket string) (datatype.Kind, error) {
	key := KeyOf(bucketType, bucket, "")
	p, err := s.policy(Get, key, Options{})
	if err != nil {
		return 0, err
	}
	return p.kindIn(key)
}

func (p policy) kindIn(key object.Key) (datatype.Kind, error) {
	switch {
	case p.datatype != 0:
		return p.datatype, nil
	case key.Type != "":
		return 0, refuse(NoDatatype, "the bucket type %q has no datatype; only a new type can be given one", key.Type)
	case p.lastWriteWins:
		return 0, refuse(NoCounters, "a counter in the default type needs the bucket property allow_mult, and not last_write_wins")
	}
	return datatype.Counter, nil
}

// Fetch reads the value of a data type. If the key has none the error is NotFound.
func (r *Request) Fetch(ctx context.Context, read Read) (Fetched, error) {
	return r.fetch(ctx, r.takeID(), read, r.ownUsage())
}

func (r *Request) fetch(ctx context.Context, id object.RequestID, read Read, u usage) (Fetched, error) {
	key, p, err := r.prepareRead(read)
	if err != nil {
		return Fetched{}, err
	}
	kind, err := p.kindIn(key)
	if err != nil {
		return Fetched{}, err
	}
	state, result, err := r.service.readState(ctx, p.readOf(key, id, u), p.absentAnswers)
	if err != nil {
		return Fetched{}, err
	}
	fetched := fetchedOf(key, kind, state, result.Sloppy)
	if state.Kind() == 0 {
		return Fetched{Value: fetched.Value, Sloppy: result.Sloppy}, &Error{Kind: NotFound, Cause: "not found", Sloppy: result.Sloppy}
	}
	return fetched, nil
}

func (s *Service) readState(ctx context.Context, ask coordinator.Read, absentAnswers coordinator.Quorum) (*datatype.State, coordinator.Result, error) {
	ask.Raw = true
	result, err := s.readForClient(ctx, ask, absentAnswers)
	if err != nil {
		return nil, result, err
	}
	state, err := datatype.Of(result.Object)
	if err != nil {
		return nil, result, refuse(Unavailable, "%v; delete the key, or restore it", err)
	}
	return state.At(result.At), result, nil
}

func fetchedOf(key object.Key, kind datatype.Kind, state *datatype.State, sloppy bool) Fetched {
	fetched := Fetched{Value: state.Value(), Expires: state.Expires().Time(), Sloppy: sloppy}
	fetched.Value.Kind = kind
	if kind.HasContext() {
		fetched.Context = state.Context().Token(key)
	}
	return fetched
}

// takeDatatype makes a put of a data type's portable form replace the key's value. A bucket with a datatype takes no other.
func (p *Pending) takeDatatype() error {
	content := p.write.Content
	if p.policy.datatype == 0 && !datatype.IsPortable(content) {
		return nil
	}
	want, _ := p.policy.kindIn(p.write.Key)
	portable := want != 0 && datatype.IsPortable(content) && content.MediaType == want.MediaType()
	switch {
	case !portable && p.policy.datatype != 0:
		return badInput("the bucket holds values of the datatype %s; update them as such, or put exactly what a get of one returned", want)
	case !portable:
		return nil
	}
	snapshot, err := datatype.ParsePortable(content)
	if err != nil {
		return badInput("%v", err)
	}
	snapshot.Expires = content.Expires
	p.write.Content, p.write.Agreed = snapshot, true
	return nil
}
