package mirror

import (
	"errors"
	"testing"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/mirror"
)

func TestATargetWithKeysOfItsOwnIsRefusedUnlessForced(t *testing.T) {
	play(t, func(s *script) {
		s.source.put("both", "source")
		s.target.put("both", "target")
		s.target.put("own", "target")
		for range 2 {
			s.start().ends("holds keys of its own")
		}
		s.target.shows("both=target", "own=target")
		s.target.wantProp("changes", false)
		s.start(force, once).ends("")
		s.target.shows("both=source")
	})
}

func TestATargetThatIsTheSourceIsRefused(t *testing.T) {
	play(t, func(s *script) {
		s.source.put("k", "v")
		s.start(force, func(cfg *mirror.Config) { cfg.Target = s.source.side() }).ends("the target is the source")
		// Another bucket of the same cluster is not.
		other := client.Bucket{Name: "other"}
		s.start(once, func(cfg *mirror.Config) { cfg.Target = mirror.Side{Client: s.source.Client, Bucket: other} }).ends("")
		s.source.bucket = other
		s.source.shows("k=v")
	})
}

func TestTheStateOfAnotherMirrorIsRefused(t *testing.T) {
	for _, phase := range []mirror.Phase{mirror.Starting, mirror.Following} {
		t.Run(string(phase), func(t *testing.T) {
			play(t, func(s *script) {
				s.source.put("k", "v")
				s.start(once).ends("")
				state := s.saved.Load()
				state.Phase = phase
				third := newSite(s.t)
				third.put("own", "v")
				for _, feed := range []bool{false, true} {
					third.set(client.Props{"changes": feed})
					s.start(force, func(cfg *mirror.Config) { cfg.Target = third.side() }).ends("the target is another cluster")
					s.start(force, func(cfg *mirror.Config) { cfg.Source = third.side() }).ends("the source is another cluster")
					third.wantProp("changes", feed)
				}
				s.start(force, func(cfg *mirror.Config) { cfg.Source, cfg.Target = cfg.Target, cfg.Source }).ends("another mirror")
				s.start(force, func(cfg *mirror.Config) { cfg.Target.Bucket.Name = "other" }).ends(`from the bucket "b" to "b"`)
				third.shows("own=v")
				s.target.shows("k=v")
				if s.saved.Load() != state {
					s.t.Error("the other mirror's state was overwritten")
				}
			})
		})
	}
}

func TestASourceWithoutAFeedAndATargetOfAnotherDatatypeAreRefused(t *testing.T) {
	play(t, func(s *script) {
		s.source.set(client.Props{"changes": false})
		s.start().ends(`kvd props "b" --set changes=true`)
		ofType := client.Bucket{Type: "t"}
		must(s.t, s.source.SetProps(s.t.Context(), ofType, client.Props{"datatype": "set", "changes": true}), s.target.SetProps(s.t.Context(), ofType, client.Props{"w": 1}))
		s.source.bucket.Type, s.target.bucket.Type = "t", "t"
		s.start(force).ends("the source holds values of the datatype set, and the target plain values")
		s.target.wantProp("changes", false)
	})
}

func TestANewMirrorWritesNoKeyIfItCannotReachASideOrSave(t *testing.T) {
	play(t, func(s *script) {
		s.source.put("k", "v")
		s.target.route(cut)
		s.start().ends("on the target")
		s.target.mend()
		s.start(func(cfg *mirror.Config) { cfg.Save = func(mirror.State) error { return errors.New("disk full") } }).ends("disk full")
		s.target.shows()
	})
}
