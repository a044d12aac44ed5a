package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/exact"
)

const (
	// rereadBytes bounds the values from the source that wait in memory, beside one key of any size.
	rereadBytes = 8 << 20
	// maxRefused is how many keys the mirror goes on without. More than that is no accident.
	maxRefused = 1000
)

// A wish is what the source has shown of a key, and so what the target should hold.
type wish struct {
	name   string
	values []client.Value
}

func (w wish) size() int {
	bytes := len(w.name)
	for _, v := range w.values {
		bytes += exact.Content(v).Size()
	}
	return bytes
}

// A cause says which count a write belongs to.
type cause int

const (
	copying cause = iota
	repairing
)

// reread makes keys of the target as they are on the source now.
func (p *pass) reread(ctx context.Context, names []string, why cause) error {
	keys := make([]client.Key, len(names))
	for i, name := range names {
		keys[i] = p.source.Bucket.Key(name)
	}
	var wishes []wish
	bytes := 0
	for found, err := range p.source.Client.GetMany(ctx, keys) {
		if err != nil {
			return p.source.blame(err)
		}
		w := wish{found.Key.Name, found.Values}
		p.overtaken, wishes, bytes = true, append(wishes, w), bytes+w.size()
		if bytes >= rereadBytes {
			if err := p.grantRead(ctx, wishes, why); err != nil {
				return err
			}
			wishes, bytes = nil, 0
		}
	}
	return p.grantRead(ctx, wishes, why)
}

// grantRead is grant for what has been read, rather than told by the feed. A read does not show that the source has lost writes, but the cursor does.
func (p *pass) grantRead(ctx context.Context, wishes []wish, why cause) error {
	if len(wishes) == 0 {
		return nil
	}
	if _, err := p.source.probe(ctx, p.state.Source.Cursor); err != nil {
		return err
	}
	return p.grant(ctx, wishes, why)
}

// grant reads the keys on the target, and rewrites those that differ. Of several wishes for a key, the last counts.
func (p *pass) grant(ctx context.Context, wishes []wish, why cause) error {
	wanted := make(map[string][]client.Value, len(wishes))
	var keys []client.Key
	for _, w := range wishes {
		if _, repeated := wanted[w.name]; !repeated {
			keys = append(keys, p.target.Bucket.Key(w.name))
		}
		p.recent.put(w)
		// A target whose clock is ahead would hide such a value at once, and be given it again and again.
		wanted[w.name] = exact.Unexpired(slices.Clone(w.values), p.targetNow)
	}
	var ops []client.Op
	lostSiblings := false
	for found, err := range p.target.Client.GetMany(ctx, keys) {
		if err != nil {
			return p.target.blame(err)
		}
		if values := wanted[found.Key.Name]; !exact.Same(found.Values, values) {
			ops = append(ops, exact.Writes(found, values, true)...)
			lostSiblings = lostSiblings || why == repairing && len(values) > 1 && len(found.Values) == 1
		}
	}
	if lostSiblings {
		if err := p.keepSiblings(ctx); err != nil {
			return err
		}
	}
	// outcomes has each key that was rewritten, with the error for which it was refused, if any.
	outcomes := map[string]error{}
	for _, result := range p.target.Client.Batch(ctx, ops) {
		if result.Err != nil && !exact.KeyRefused(result.Err) {
			return p.target.blame(result.Err)
		}
		if name := result.Object.Key.Name; outcomes[name] == nil {
			outcomes[name] = result.Err
		}
	}
	for name, err := range outcomes {
		if err == nil {
			p.count(why, wanted[name])
		}
	}
	return p.listRefused(keys, outcomes)
}

func (p *pass) count(why cause, values []client.Value) {
	switch {
	case why == repairing:
		p.status.Repaired++
	case len(values) == 0:
		p.status.Deleted++
	default:
		p.status.Written++
	}
}

// listRefused keeps the state's list true of the keys that have just been compared.
func (p *pass) listRefused(keys []client.Key, outcomes map[string]error) error {
	for _, key := range keys {
		refusal, i := outcomes[key.Name], slices.Index(p.state.Refused, api.Bytes(key.Name))
		switch {
		case refusal == nil && i >= 0:
			p.state.Refused = slices.Delete(p.state.Refused, i, i+1)
			delete(p.named, key.Name)
		case refusal != nil && i < 0 && len(p.state.Refused) >= maxRefused:
			return fmt.Errorf("the target refuses more than %d keys; the last: %w", maxRefused, refusal)
		case refusal != nil && i < 0:
			p.state.Refused = append(p.state.Refused, api.Bytes(key.Name))
		}
		if refusal != nil && !p.named[key.Name] {
			p.notef("The target refuses a key, which differs until it is taken: %v", refusal)
			p.named[key.Name] = true
		}
	}
	return nil
}

func (p *pass) retryRefused(ctx context.Context) error {
	names := make([]string, len(p.state.Refused))
	for i, name := range p.state.Refused {
		names[i] = string(name)
	}
	return p.reread(ctx, names, copying)
}
