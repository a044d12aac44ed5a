package mirror

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/object/datatype"
)

// props is those properties of a bucket that bear on a mirror. Its ttl and its
// quorums do not, since each write brings its own.
type props struct {
	// exists is false if there is no such type.
	exists, changes, siblings bool
	datatype                  string
	// precision is that of an hll, or 0.
	precision float64
}

func (s side) props(ctx context.Context) (props, error) {
	all, err := s.Client.Props(ctx, s.Bucket)
	if s.isTarget && s.Bucket.Type != "" && hasStatus(err, http.StatusNotFound) {
		return props{}, nil
	}
	p := props{exists: true, changes: all["changes"] == true, siblings: all["allow_mult"] == true && all["last_write_wins"] != true}
	p.datatype, _ = all["datatype"].(string)
	p.precision, _ = all["hll_precision"].(float64)
	return p, s.blame(err)
}

// readProps also refuses a target that can never hold the source's values.
func (m *mirror) readProps(ctx context.Context) (from, to props, err error) {
	if from, err = m.source.props(ctx); err != nil {
		return from, to, err
	}
	if to, err = m.target.props(ctx); err == nil && to.exists && to.datatype != from.datatype {
		err = fmt.Errorf("the source holds %s, and the target %s; a type's datatype cannot be changed", from.holds(), to.holds())
	}
	return from, to, err
}

func (p props) holds() string {
	if p.datatype == "" {
		return "plain values"
	}
	return "values of the datatype " + p.datatype
}

// createType makes the target's type like the source's. The node that called it missing may be behind, and
// the type in use. So it is first given only what cannot harm a key, and the rest once it has proved empty.
func (m *mirror) createType(ctx context.Context, from props) error {
	ofType, first, rest := client.Bucket{Type: m.target.Bucket.Type}, client.Props{"active": true}, client.Props{}
	if from.datatype == "" {
		rest["allow_mult"] = from.siblings
	} else {
		first = client.Props{"datatype": from.datatype}
	}
	if from.precision != 0 { // it can only fall
		first["hll_precision"], rest["hll_precision"] = datatype.MaxPrecision, from.precision
	}
	if err := m.setProps(ctx, ofType, first); err != nil || len(rest) == 0 {
		return err
	}
	for _, err := range m.target.Client.Buckets(ctx, ofType.Type) {
		return m.target.blame(err)
	}
	return m.setProps(ctx, ofType, rest)
}

// equipTarget gives the target a feed, and siblings if the source keeps them. A target that
// keeps siblings when the source does not is left so, as each write replaces all that it found.
func (m *mirror) equipTarget(ctx context.Context, from, to props) error {
	lacking := client.Props{}
	if !to.changes {
		lacking["changes"] = true
	}
	if from.siblings && !to.siblings {
		lacking["allow_mult"], lacking["last_write_wins"] = true, false
	}
	if len(lacking) == 0 {
		return nil
	}
	return m.setProps(ctx, m.target.Bucket, lacking)
}

func (m *mirror) setProps(ctx context.Context, b client.Bucket, changes client.Props) error {
	err := m.target.blame(m.target.Client.SetProps(ctx, b, changes))
	switch {
	case hasStatus(err, http.StatusForbidden):
		return fmt.Errorf("%w\ngive the target's token --admin, or have an admin run this there: %s", err, propsCommand(b, changes))
	case err == nil:
		m.notef("Set %s on %s of the target.", strings.Join(pairs(changes), ", "), b)
	}
	return err
}

// refit is equipTarget for a mirror that has its target. A feed answers 410 when its bucket's
// mode or its own being on has changed, so only a new comparison needs this.
func (m *mirror) refit(ctx context.Context) error {
	if m.state.Phase != Starting {
		return nil
	}
	from, to, err := m.readProps(ctx)
	if err != nil {
		return err
	}
	return m.equipTarget(ctx, from, to)
}

// keepSiblings is for a source that has shown siblings. Its properties may have come from a node that was behind.
func (m *mirror) keepSiblings(ctx context.Context) error {
	to, err := m.target.props(ctx)
	if err != nil {
		return err
	}
	return m.equipTarget(ctx, props{siblings: true}, to)
}

func pairs(p client.Props) (all []string) {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		all = append(all, fmt.Sprintf("%s=%v", name, p[name]))
	}
	return all
}

func propsCommand(b client.Bucket, p client.Props) string {
	command := "kvd props"
	if b.Name != "" {
		command += fmt.Sprintf(" %q", b.Name)
	}
	if b.Type != "" {
		command += fmt.Sprintf(" --type %q", b.Type)
	}
	return command + " --set " + strings.Join(pairs(p), " --set ")
}
