package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/client"
)

// Contents is what a bucket, or a copy of one, holds under each key.
type Contents map[string][]client.Value

// ReadBucket reads every key at a majority.
func ReadBucket(ctx context.Context, c *client.Client, b client.Bucket) (Contents, error) {
	c = c.With(client.Options{R: client.Majority, PR: client.Majority})
	var keys []client.Key
	for key, err := range c.Keys(ctx, client.KeyQuery{Bucket: b}) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	all := Contents{}
	for found, err := range c.GetMany(ctx, keys) {
		if err != nil {
			return nil, err
		}
		all.Apply(found)
	}
	return all, nil
}

// Apply takes the present state of a key.
func (c Contents) Apply(o client.Object) {
	if c[o.Key.Name] = o.Values; len(o.Values) == 0 {
		delete(c, o.Key.Name)
	}
}

// Differs names a key that is not as wanted. It ignores only the order of siblings, and when they were written.
func (c Contents) Differs(want Contents) error {
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(c))) {
		if got, want := describe(c[key]), describe(want[key]); !slices.Equal(got, want) {
			return fmt.Errorf("%q holds %.1000s, want %.1000s", key, fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	return nil
}

func describe(values []client.Value) (all []string) {
	for _, v := range values {
		exact, data := v.Exact, v.Data
		v.Exact, v.Data, v.Modified, v.Expires = nil, nil, time.Time{}, v.Expires.UTC()
		all = append(all, fmt.Sprintf("%q %+v %+v", data, v, exact))
	}
	slices.Sort(all)
	return all
}

// String has each key as KEY=VALUE, or KEY=A,B with the siblings sorted.
func (c Contents) String() string {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(c)) {
		var values []string
		for _, v := range c[key] {
			values = append(values, string(v.Data))
		}
		slices.Sort(values)
		keys = append(keys, key+"="+strings.Join(values, ","))
	}
	return strings.Join(keys, " ")
}
