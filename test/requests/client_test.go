package requests

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
)

func TestTheGoClientShowsSloppyAnswers(t *testing.T) {
	setup{nodes: 5}.playInBothModes(t, func(s *script) {
		c, err := client.New(client.Config{URLs: []string{s.URL(outsider)}, HTTPClient: s.HTTP, RetryFor: time.Millisecond})
		s.require(err == nil, "no client: %v", err)
		var sloppy []client.Verb
		c = c.OnSloppy(func(verb client.Verb, _ client.Key) { sloppy = append(sloppy, verb) })
		ctx, key, value := s.t.Context(), client.Key{Bucket: client.Bucket{Name: s.key.Bucket}, Name: s.key.Name}, client.Value{Data: []byte("v")}
		s.require(c.Put(ctx, key, value) == nil && sloppy == nil, "a healthy cluster failed, or gave the sloppy answers %v", sloppy)
		s.allowFallbacks()
		s.Partition(ownerC, outsider)

		_, err = c.With(client.Options{SloppyQuorum: new(false)}).Get(ctx, key)
		s.require(err != nil && !errors.Is(err, client.ErrNotFound), "a strict read got %v", err)

		err = errors.Join(c.Put(ctx, key, value), c.Delete(ctx, key))
		want := []client.Verb{client.OpGet, client.OpPut, client.OpGet, client.OpDelete}
		s.require(err == nil && slices.Equal(sloppy, want), "got %v and the sloppy answers %v, want %v", err, sloppy, want)
		gone, err := c.Get(ctx, key)
		s.require(errors.Is(err, client.ErrNotFound) && gone.Sloppy, "got %+v and %v, want a sloppy ErrNotFound", gone, err)
		again, err := s.Client(outsider).Delete(ctx, s.key, options{})
		s.require(err == nil && again.Status == 404 && again.Sloppy, "a second delete got %+v and %v, want a sloppy 404", again, err)

		key.Bucket.Name = "strict"
		ops := []client.Op{{Verb: client.OpPut, Key: key, Value: value}, {Verb: client.OpGet, Key: key}}
		for _, r := range c.With(client.Options{SloppyQuorum: new(true)}).Batch(ctx, ops) {
			s.require(r.Err == nil && r.Object.Sloppy, "got %+v, want a sloppy success", r)
		}
	})
}

func TestTheGoClientPutsInASloppyBucketWithNoOwnerInReach(t *testing.T) {
	setup{nodes: 5, sloppy: true}.playInBothModes(t, func(s *script) {
		c, err := client.New(client.Config{URLs: []string{s.URL(outsider)}, HTTPClient: s.HTTP, RetryFor: time.Millisecond})
		s.require(err == nil, "no client: %v", err)
		ctx, key := s.t.Context(), client.Key{Bucket: client.Bucket{Name: s.key.Bucket}, Name: s.key.Name}
		s.Partition(firstOwners...)

		_, err = c.Get(ctx, key)
		s.require(err != nil && !errors.Is(err, client.ErrNotFound), "a read that cannot tell got %v", err)
		err = c.Put(ctx, key, client.Value{Data: []byte("v")})
		s.require(err == nil, "the put got %v", err)

		s.mendSplit()
		s.shows(ownerA, "", "v")
	})
}
