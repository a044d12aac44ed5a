package gossip

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kvd/kvd/ring"
)

// name is what memberlist calls one run of a node. No two runs share one, so a
// quick restart or a new address never conflicts with what peers remember.
type name struct {
	id    ring.NodeID
	boot  int64
	nonce uint32 // tells runs apart even if boot failed to grow
}

func (n name) String() string { return fmt.Sprintf("%016x.%d.%x", uint64(n.id), n.boot, n.nonce) }

func parseName(s string) (name, bool) {
	parts := strings.Split(s, ".")
	if len(parts) != 3 {
		return name{}, false
	}
	id, idErr := strconv.ParseUint(parts[0], 16, 64)
	boot, bootErr := strconv.ParseInt(parts[1], 10, 64)
	nonce, nonceErr := strconv.ParseUint(parts[2], 16, 32)
	return name{ring.NodeID(id), boot, uint32(nonce)}, idErr == nil && bootErr == nil && nonceErr == nil
}
