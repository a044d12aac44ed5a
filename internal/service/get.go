package service

import (
	"context"
	"slices"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
)

// A Read asks for the values of one key.
type Read struct {
	Key     object.Key
	Options Options
	// VTag, unless it is empty, selects one sibling.
	VTag string
}

// Found is what a read found.
type Found struct {
	// Values holds the values that the bucket's mode shows, oldest first.
	Values []object.Sibling
	// Context covers all that was read, shown or not. It is empty if the key was never written.
	Context string
	// UnchangedSince is the earliest date, in whole seconds, that proves a client's copy current.
	UnchangedSince time.Time
	// Sloppy says that a fallback counted toward the quorum.
	Sloppy bool
}

// Get reads a key. If it has no value the error is NotFound, and comes with
// the Context of a key that was deleted or has expired.
func (r *Request) Get(ctx context.Context, read Read) (Found, error) {
	return r.get(ctx, r.takeID(), read, r.ownUsage())
}

func (r *Request) get(ctx context.Context, id object.RequestID, read Read, u usage) (Found, error) {
	s := r.service
	key, p, err := r.prepareRead(read)
	if err != nil {
		return Found{}, err
	}
	result, err := s.readForClient(ctx, p.readOf(key, id, u), p.absentAnswers)
	if err != nil {
		return Found{}, err
	}
	found := foundOf(key, result)
	if len(found.Values) == 0 {
		return found, &Error{Kind: NotFound, Cause: "not found", Sloppy: found.Sloppy}
	}
	if read.VTag != "" {
		i := slices.IndexFunc(found.Values, func(s object.Sibling) bool { return object.VTag(s) == read.VTag })
		if i < 0 {
			return Found{Sloppy: found.Sloppy}, refuse(NotFound, "no sibling has the vtag %.40q; read the key again", read.VTag)
		}
		found.Values = found.Values[i : i+1]
	}
	return found, nil
}

// readForClient reads again if the key seems absent, and the options ask that more nodes agree on that.
func (s *Service) readForClient(ctx context.Context, ask coordinator.Read, absentAnswers coordinator.Quorum) (coordinator.Result, error) {
	began := time.Now()
	result, err := s.coordinateRead(ctx, ask)
	if err != nil || !result.Context.Clock.IsZero() || !result.Object.Absent() || absentAnswers == ask.Quorums.Answers {
		return result, err
	}
	ask.Quorums.Answers, ask.Timeout = absentAnswers, timeLeft(began, ask.Timeout)
	return s.coordinateRead(ctx, ask)
}

// prepareRead makes the checks of every read, and returns the key as it is stored.
func (r *Request) prepareRead(read Read) (key object.Key, p policy, err error) {
	key = KeyOf(read.Key.Type, read.Key.Bucket, read.Key.Name)
	if err := key.Validate(); err != nil {
		return key, p, badInput("%v", err)
	}
	if err := r.caller.Authorize(ReadHere, key); err != nil {
		return key, p, err
	}
	p, err = r.service.policy(Get, key, read.Options)
	return key, p, err
}

func foundOf(key object.Key, result coordinator.Result) Found {
	found := Found{Values: result.Values, UnchangedSince: result.UnchangedSince.Wall(), Sloppy: result.Sloppy}
	if !result.Context.Clock.IsZero() {
		found.Context = result.Context.Token(key.Bytes())
	}
	return found
}

// SameVersion reports whether two contexts of a key cover the same writes, which
// they may do and yet differ. One that is empty or damaged is the same as no other.
func SameVersion(key object.Key, a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	first, firstErr := parseContext(a, key)
	second, secondErr := parseContext(b, key)
	return firstErr == nil && secondErr == nil && first.Clock.Equal(second.Clock)
}
