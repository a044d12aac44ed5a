package drops

import (
	"net/http"
	"testing"
	"time"

	"github.com/kvd/kvd/test/internal/stage"
)

// loseEveryCopy takes a stage with one copy of each key, which nobody can mend. It returns the owner.
func (s script) loseEveryCopy(key string) int {
	s.t.Helper()
	owner := s.Owners(key)[0]
	s.Put(owner, key, "lost")
	s.Corrupt(owner, key)
	s.answers(s.TryGet(owner, key, stage.Query("timeout=500")), http.StatusServiceUnavailable)
	return owner
}

func TestADropEndsTheDamageOfItsKeys(t *testing.T) {
	play(t, stage.Config{Replicas: 1}, func(s script) {
		owner := s.loseEveryCopy("k")

		s.drop(owner)

		s.Expect(s.Get(owner, "k"))
		s.Put(owner, "new", "v")
		s.Pass(10 * time.Second)
		s.finds(owner, "/keys", "new")
	})
}

func TestAKeyThatIsLostAfterADropStaysDamaged(t *testing.T) {
	play(t, stage.Config{Replicas: 1}, func(s script) {
		s.drop(0)

		owner := s.loseEveryCopy("k")

		s.Pass(10 * time.Second)
		s.answers(s.TryGet(owner, "k", stage.Query("timeout=500")), http.StatusServiceUnavailable)
	})
}
