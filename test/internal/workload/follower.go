package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/history"
)

// Changes is one answer of a bucket's feed.
type Changes struct {
	Cursor   string    `json:"cursor"`
	CaughtUp bool      `json:"caught_up"`
	AsOf     time.Time `json:"as_of"`
	Changes  []Change  `json:"changes"`
}

// A Change is a key's state. The key and its values must be text.
type Change struct {
	Key      string `json:"key"`
	Deleted  bool   `json:"deleted"`
	Siblings []struct {
		Content struct {
			Value   string    `json:"value"`
			Expires time.Time `json:"expires"`
		} `json:"content"`
	} `json:"siblings"`
}

// Values returns those of the siblings.
func (c Change) Values() (values []string) {
	for _, s := range c.Siblings {
		values = append(values, s.Content.Value)
	}
	return values
}

func (c Change) expires() bool {
	for _, s := range c.Siblings {
		if !s.Content.Expires.IsZero() {
			return true
		}
	}
	return false
}

// Changes asks for the next changes of the key's bucket. The query holds further parameters, as in a URL.
func (c Client) Changes(ctx context.Context, bucket Key, since, query string) (answer Changes, err error) {
	if since != "" {
		query = strings.TrimSuffix("since="+url.QueryEscape(since)+"&"+query, "&")
	}
	r, err := c.Do(ctx, http.MethodGet, bucket.bucketPath()+"/changes", "", Options{Query: query})
	switch {
	case err != nil:
		return answer, err
	case !r.OK():
		return answer, &StatusError{r}
	}
	return answer, json.Unmarshal([]byte(r.Body), &answer)
}

// StatusOf returns the status of the answer that an error stands for, or 0.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Status
	}
	return 0
}

// A follower keeps a copy of a bucket's targets by its feed, asking another node at each step.
//
// The feed promises as much as a majority read: of each key that it gives, and, whenever its
// as_of advances, of all the others too. So the follower records those reads, and the history's checks judge them.
type follower struct {
	*Session
	targets []Target

	last Changes
	copy map[string]Change
	// caughtUp is the start of the last request that advanced as_of.
	caughtUp time.Duration
}

// A Restart is a follower's 410.
type Restart struct {
	Bucket Key
	// CaughtUp is when it had last been sure to have every change; At is when it was refused.
	CaughtUp, At time.Duration
	Cause        string
}

// followerPatience bounds a step that has no wait, as a feed has no parameter for its timeout.
const followerPatience = 12 * time.Second

func (r *Run) startFollowers(ctx context.Context) {
	for i, bucket := range r.cfg.Following {
		f := &follower{Session: r.newSession(ctx, -1-i), copy: map[string]Change{}}
		f.targets = slices.DeleteFunc(slices.Clone(r.targets), func(t Target) bool { return t.Key.bucketPath() != bucket.bucketPath() })
		r.followers = append(r.followers, f)
		r.clients.Go(f.follow)
	}
}

func (f *follower) follow() {
	size, wait, absentOneIn := pick(f.random, []int{1, 2, 100}), pick(f.random, []int{0, 1, 1}), pick(f.random, []int{3, 20, 1000})
	for f.pause() {
		f.step(fmt.Sprintf("max_results=%d&wait=%d", size, wait))
		if f.random.IntN(absentOneIn) == 0 {
			tasks.Sleep(f.ctx, time.Duration(f.random.Float64()*f.random.Float64()*float64(f.run.cfg.Absence)), nil)
		}
	}
}

// step reports whether the copy is now complete.
func (f *follower) step(query string) bool {
	client := Client{f.run.cfg.HTTP, f.nextURL()}
	if client.URL == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(f.ctx, followerPatience)
	defer cancel()
	read := history.Op{
		Client: f.id, Kind: history.Get, Outcome: history.OK, Majority: true, Settled: f.settled, Followed: true, Node: client.URL, Start: time.Since(f.run.Began),
	}
	answer, err := client.Changes(ctx, f.targets[0].Key, f.last.Cursor, query)
	read.End = time.Since(f.run.Began)
	if StatusOf(err) == http.StatusGone {
		f.run.recordRestart(Restart{Bucket: f.targets[0].Key, CaughtUp: f.caughtUp, At: read.End, Cause: err.Error()})
		f.last, f.copy = Changes{}, map[string]Change{}
	}
	if err != nil {
		f.lastNote = err.Error()
		return false
	}
	complete := answer.AsOf.After(f.last.AsOf)
	if complete || f.last.Cursor == "" {
		f.caughtUp = read.Start
	}
	for _, c := range answer.Changes {
		f.copy[c.Key] = c
	}
	for _, t := range f.targets {
		held := f.copy[t.Key.Name]
		// Only a node can tell whether a value that was given earlier has expired since.
		if given := slices.ContainsFunc(answer.Changes, func(c Change) bool { return c.Key == t.Key.Name }); given || complete && !held.expires() {
			read.Key, read.Mode, read.Values, read.Note = t.String(), t.Mode, nil, fmt.Sprint("from the feed; just given: ", given)
			for _, body := range held.Values() {
				name, _, _ := strings.Cut(body, " ")
				read.Values = append(read.Values, name)
			}
			f.run.record(read)
		}
	}
	f.last = answer
	return complete
}

// finishFollowing has each follower catch up.
func (r *Run) finishFollowing(ctx context.Context, settled bool) error {
	for _, f := range r.followers {
		f.ctx, f.settled = ctx, settled
		if err := f.insistOn("follow the bucket of "+f.targets[0].String(), func() bool { return f.step("") }); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) recordRestart(restart Restart) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restarts = append(r.restarts, restart)
}

// Restarts returns the times that a follower had to begin again.
func (r *Run) Restarts() []Restart {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.restarts)
}
