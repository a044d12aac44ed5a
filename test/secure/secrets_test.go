package secure

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/test/internal/rig"
)

const rotateApp = "POST /admin/tokens/app/rotate"

func (c *cluster) rotate(t *testing.T, via int, grace time.Duration) (r admin.Rotation) {
	t.Helper()
	check(t, json.Unmarshal([]byte(c.do(via, c.admin, rotateApp, fmt.Sprintf(`{"grace_seconds":%d}`, grace/time.Second)).is(200).body), &r))
	return r
}

// everywhere checks how each of three nodes answers a read of an absent key: 404 if it takes the secret.
func (c *cluster) everywhere(status int, secrets ...string) {
	for _, secret := range secrets {
		for i := range 3 {
			c.do(i, secret, "GET "+k, "").is(status)
		}
	}
}

func TestARotationEndsTheOldSecretAtOnceAndKeepsTheRights(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 3, Simulated: true}, nil)
		c.do(0, c.admin, rotateApp, "").is(404)
		c.do(0, c.admin, "POST /admin/tokens/admin/rotate", "").is(409).mentions(credentials.AdminFile)
		old := c.createToken(0, "app", writesB)
		c.everywhere(404, old)
		r := c.rotate(t, 1, 0)
		if r != (admin.Rotation{Secret: r.Secret}) {
			t.Errorf("the answer is %+v", r)
		}
		c.everywhere(401, old)
		c.everywhere(404, r.Secret)
		c.do(2, r.Secret, "GET /buckets/other/keys/k", "").is(403).mentions("the token app ")
		c.do(2, c.admin, "GET /admin/tokens", "").is(200).mentions(`{"tokens":[{"name":"app","grants":[` + writesB + `]}]}`)
	})
}

func TestAnOldSecretWorksForItsGraceAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 3, Simulated: true}, nil)
		first := c.createToken(0, "app", writesB)
		second := c.rotate(t, 0, 10*time.Second)
		// As after a lost answer: the secret that clients hold must neither end now nor last longer.
		third := c.rotate(t, 1, time.Hour)
		c.Crash(2)
		c.Start(2)
		c.awaitStatus(2, first, 404)
		time.Sleep(time.Until(second.OldSecretExpires) - time.Second)
		c.everywhere(404, first, second.Secret, third.Secret)
		time.Sleep(time.Second)
		c.everywhere(401, first)
		c.everywhere(404, second.Secret, third.Secret)
		c.do(2, c.admin, "GET /admin/tokens", "").is(200).mentions(
			`{"tokens":[{"name":"app","grants":[` + writesB + `]}],"old_secrets":[{"name":"app","expires":"` + third.OldSecretExpires.Format(time.RFC3339) + `"}]}`)

		fourth := c.rotate(t, 2, time.Second)
		time.Sleep(2 * time.Second)
		c.everywhere(401, second.Secret, third.Secret)
		c.everywhere(404, fourth.Secret)
	})
}

func TestNoOldSecretOutlivesARevocationOrARotationWithoutGrace(t *testing.T) {
	for line, status := range map[string]int{"DELETE /admin/tokens/app": 204, rotateApp: 200} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, rig.Config{Nodes: 3, Simulated: true}, nil)
			secrets := []string{c.createToken(0, "app", writesB)}
			for range 4 {
				secrets = append(secrets, c.rotate(t, 0, time.Hour).Secret)
			}
			c.do(0, c.admin, rotateApp, `{"grace_seconds":3600}`).is(409).mentions("4 old secrets")
			c.everywhere(404, secrets...)
			c.do(1, c.admin, line, "").is(status)
			c.everywhere(401, secrets...)
		})
	}
}

func TestARotationNamesAMemberThatMayAcceptTheOldSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 3, Simulated: true}, nil)
		old := c.createToken(0, "app", writesB)
		c.Partition(2)
		r := c.rotate(t, 0, 0)
		if !strings.HasPrefix(r.Warning, "n2 did not confirm") {
			t.Errorf("the warning is %q", r.Warning)
		}
		c.do(1, old, "GET /metrics", "").is(401)
		c.do(1, r.Secret, "GET /metrics", "").is(200)
		c.Net.Heal()
		c.awaitStatus(2, old, 401)
		c.awaitStatus(2, r.Secret, 404)
	})
}
