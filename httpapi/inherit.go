package httpapi

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/ring"
)

// props is the properties of one scope: its own overrides, over its type's, over the defaults.
type props struct {
	named          bool // the type is not the default one
	own, inherited map[string]string
}

// props returns the properties of the bucket or type in the path.
func (c *call) props() (props, error) {
	p := props{named: c.key.Type != ""}
	if p.named {
		var exists bool
		if p.inherited, exists = c.Admin.Props(ring.Scope{Type: c.key.Type}); !exists {
			return p, refuse(http.StatusNotFound, "there is no bucket type %q; PUT /types/TYPE/props creates one", c.key.Type)
		}
	}
	if c.key.Bucket != "" {
		p.own, _ = c.Admin.Props(c.scope())
	}
	return p, nil
}

// value returns a property as JSON text, or "" if it has none.
func (p props) value(name string) string {
	if value, ok := p.own[name]; ok {
		return value
	}
	if value, ok := p.inherited[name]; ok {
		return value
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
	ttl                                    api.TTL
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

// resolve parses no JSON, since each stored value has just one spelling.
func (p props) resolve() settings {
	s := settings{
		r: p.quorum("r"), w: p.quorum("w"), rw: p.quorum("rw"), dw: p.quorum("dw"),
		pr: p.quorum("pr"), pw: p.quorum("pw"), nodeConfirms: p.quorum("node_confirms"),
		lastWriteWins: p.flag("last_write_wins") || !p.flag("allow_mult"),
		notFoundOK:    p.flag("notfound_ok"),
		basicQuorum:   p.flag("basic_quorum"),
		sloppy:        p.flag("sloppy_quorum"),
	}
	if ttl := p.value("ttl"); ttl != "" {
		s.ttl, _ = api.ParseTTL(ttl) // a stored 0 gives 0
	}
	if s.dw == coordinator.Majority { // Riak's default must not overrule a lower w
		s.dw = 0
	}
	return s
}

// report returns every property that has a value.
func (p props) report(replicas int) map[string]json.RawMessage {
	all := make(map[string]json.RawMessage)
	for name := range schema {
		if value := p.value(name); value != "" {
			all[name] = json.RawMessage(value)
		}
	}
	if n, err := strconv.Atoi(p.value("n_val")); err != nil || n > replicas {
		all["n_val"] = json.RawMessage(strconv.Itoa(replicas))
	}
	return all
}
