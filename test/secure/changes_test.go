package secure

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/test/internal/rig"
)

func TestARevokedTokenEndsEveryKindOfReaderAtOnce(t *testing.T) {
	for _, kind := range []string{"stored", "rotated", "admin"} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newCluster(t, rig.Config{Nodes: 3, Simulated: true}, nil)
				c.do(0, c.admin, "PUT /buckets/b/props", `{"props":{"changes":true}}`).is(204)
				secret := c.createToken(0, "app", `{"right":"read","type":"default","bucket":"b"}`)
				c.do(1, secret, "GET /buckets/other/changes", "").is(403)
				revoke := func() { c.do(0, c.admin, "DELETE /admin/tokens/app", "").is(204) }
				switch kind {
				case "rotated":
					revoke = func() { time.Sleep(time.Until(c.rotate(t, 0, 7*time.Second).OldSecretExpires)) }
				case "admin":
					secret, revoke = c.admin, func() { c.reconfigure(credentials.AdminFile, auth.HashOf(auth.NewSecret()).String(), 0, 1, 2) }
				}
				watcher, err := client.New(client.Config{URLs: c.URLs(), HTTPClient: c.HTTP, Token: secret})
				check(t, err)

				const path = "GET /buckets/b/changes?since=now&wait=300"
				polled, streamed, watched := make(chan reply, 1), make(chan reply, 1), make(chan error, 1)
				go func() { polled <- c.do(1, secret, path+"&prefix=idle", "") }()
				go func() { streamed <- c.do(2, secret, path, "", "Accept: text/event-stream") }()
				go func() {
					for _, err := range watcher.Watch(t.Context(), client.Bucket{Name: "b"}, client.WatchOptions{}) {
						if err != nil {
							watched <- err
						}
					}
				}()
				time.Sleep(time.Second)
				c.createToken(0, "unrelated", "")
				c.do(0, c.admin, "PUT "+k, storedValue).is(204)
				if time.Sleep(5 * time.Second); len(polled)+len(streamed)+len(watched) > 0 {
					t.Fatal("a reader has ended while its token was good")
				}

				revoke()
				revoked := time.Now()
				(<-polled).is(401)
				stream := (<-streamed).is(200)
				stream.mentions(storedValue)
				if !strings.HasSuffix(stream.body, "event: error\ndata: {\"status\":401,\"error\":\"the token is wrong, or has been revoked\"}\n\n") {
					t.Errorf("the stream is %q", stream.body)
				}
				if err := <-watched; !errors.Is(err, client.ErrDenied) || time.Since(revoked) > 100*time.Millisecond {
					t.Errorf("%v after the revocation all have ended, and the watch with %v", time.Since(revoked), err)
				}
			})
		})
	}
}
