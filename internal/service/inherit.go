package service

import (
	"strconv"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/ring"
)

// props is the properties of one scope: its own overrides, over its type's, over the defaults.
type props struct {
	named          bool // the type is not the default one
	own, inherited map[string]string
}

// props returns the properties of a bucket, or of a type if the bucket is "".
func (s *Service) props(bucketType, bucket string) (props, error) {
	p := props{named: bucketType != ""}
	if p.named {
		var exists bool
		p.inherited, exists = s.cfg.Cluster.Props(ring.Scope{Type: bucketType})
		if !exists {
			return p, s.noSuchType(bucketType)
		}
	}
	if bucket != "" {
		p.own, _ = s.cfg.Cluster.Props(ring.Scope{Type: bucketType, Bucket: bucket})
	}
	return p, nil
}

// noSuchType reports a type as missing only if the node is ready, and so knows the cluster's types.
func (s *Service) noSuchType(name string) error {
	if err := s.cfg.Cluster.Ready(); err != nil {
		return NotReady(err)
	}
	return refuse(NotFound, "there is no bucket type %q; PUT /types/TYPE/props creates one", name)
}

// CheckType fails if there is no such bucket type.
func (s *Service) CheckType(name string) error {
	_, err := s.props(storedType(name), "")
	return err
}

// value returns a property as a literal, or "" if it has none.
func (p props) value(name string) string {
	if value, ok := p.own[name]; ok {
		return value
	}
	if value, ok := p.inherited[name]; ok {
		return value
	}
	if name == "hll_precision" && p.datatype() == datatype.HLL {
		return strconv.Itoa(datatype.DefaultPrecision)
	}
	if p.named {
		return schema[name].named
	}
	return schema[name].plain
}

func (p props) flag(name string) bool { return p.value(name) == "true" }

// quorum cannot fail: a value is checked before it is stored.
func (p props) quorum(name string) coordinator.Quorum {
	q, _ := parseQuorum(word(p.value(name)))
	return q
}

// settings is the properties that bear on reads and writes.
type settings struct {
	r, w, rw, dw, pr, pw, nodeConfirms     coordinator.Quorum
	lastWriteWins, notFoundOK, basicQuorum bool
	sloppy                                 bool
	ttl                                    TTL
	datatype                               datatype.Kind
	precision                              uint8
}

// Most buckets override nothing, and have one of these.
var plainSettings, namedSettings = props{}.resolve(), props{named: true}.resolve()

func (p props) settings() settings {
	switch {
	case len(p.own)+len(p.inherited) > 0:
		return p.resolve()
	case p.named:
		return namedSettings
	default:
		return plainSettings
	}
}

// resolve can compare text, since each stored value has just one spelling.
func (p props) resolve() settings {
	s := settings{
		r: p.quorum("r"), w: p.quorum("w"), rw: p.quorum("rw"), dw: p.quorum("dw"),
		pr: p.quorum("pr"), pw: p.quorum("pw"), nodeConfirms: p.quorum("node_confirms"),
		lastWriteWins: p.flag("last_write_wins") || !p.flag("allow_mult"),
		notFoundOK:    p.flag("notfound_ok"),
		basicQuorum:   p.flag("basic_quorum"),
		sloppy:        p.flag("sloppy_quorum"),
		datatype:      p.datatype(), precision: p.precision(),
	}
	if ttl := p.value("ttl"); ttl != "" {
		seconds, _ := strconv.ParseInt(ttl, 10, 64)
		s.ttl = TTL(seconds)
	}
	if s.dw == coordinator.Majority { // Riak's default must not overrule a lower w
		s.dw = 0
	}
	return s
}

// InForce returns the properties that result from a type's overrides and a bucket's own, for a
// tool that works on saved settings. It lacks the default of n_val, which depends on the cluster.
func InForce(namedType bool, ofType, own Props) Props {
	p, all := props{named: namedType, own: own, inherited: ofType}, make(Props)
	for name := range schema {
		if value := p.value(name); value != "" {
			all[name] = value
		}
	}
	return all
}

// KeepsSiblings reports whether a bucket with these properties in force keeps concurrent writes.
func (p Props) KeepsSiblings() bool { return !props{own: p}.resolve().lastWriteWins }

// Contradictory reports whether SetProps would refuse to put these properties in force together.
func (p Props) Contradictory() bool { return props{own: p}.contradictory() }

// report returns every property that has a value.
func (p props) report(replicas int) Props {
	all := InForce(p.named, p.inherited, p.own)
	if n, err := strconv.Atoi(p.value("n_val")); err != nil || n > replicas {
		all["n_val"] = strconv.Itoa(replicas)
	}
	return all
}
