package formats

import (
	"bytes"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/service/auth"
)

// The files of a fixture.
const (
	// One node's data directory after SIGTERM, and after kill -9.
	stoppedFile, crashedFile = "stopped.zip", "crashed.zip"
	backupFile               = "backup.kvd"
	notesFile                = "notes.json"
)

// notes is what the writing node chose, and so differs from fixture to fixture.
type notes struct {
	Cluster, NodeID string
	// Context is from a read of cart that saw only its first sibling.
	Context string
	// Secret is that of token.
	Secret string
	// Modified has the time of each sibling, by its key.
	Modified map[string][]time.Time
	// Claim is the outcome of the write that won claimed. A fixture of format 1 has none.
	Claim client.Written
	// Seen has, by bucket type, the context of a fetch between the early updates and the late one. A fixture of format 1 has none.
	Seen map[string]string `json:",omitempty"`
}

// Every fixture holds what follows, so none of it may change.

const (
	nodeName, zone     = "elder", "attic"
	weight, partitions = 2, 8
	// retryKey is the Idempotency-Key with which milk was added.
	retryKey = "add-milk"
)

var (
	users    = client.Bucket{Name: "users"}
	cartType = client.Bucket{Type: "carts"}
	carts    = client.Bucket{Type: "carts", Name: "eu"}

	cart = carts.Key("cart")
	// deleted had a value and index terms, and is now a tombstone.
	deleted = users.Key("deleted")
	// claimed was created by one conditional write, refused to another, and deleted by a third.
	claimed = users.Key("claimed")

	tea  = client.Value{Data: []byte("tea"), ContentType: "text/plain", Meta: map[string]string{"by": "phone"}}
	milk = client.Value{Data: []byte("milk"), ContentType: "text/plain", Indexes: map[string][]string{"aisle_int": {"7"}}}
	// stale is replaced or deleted wherever it is written.
	stale = client.Value{Data: []byte("stale"), Indexes: map[string][]string{"born_int": {"1900"}}}
)

var props = map[client.Bucket]client.Props{
	cartType: {"active": true, "allow_mult": true},
	users:    {"w": "all"},
}

var token = auth.Token{Name: "shop", Grants: []auth.Grant{{Right: auth.Write, Type: "carts"}}}

// earlyKeys are written before a clean stop. lateKeys follow it, and so after the crash are only in logs.
var (
	earlyKeys = map[client.Key][]client.Value{
		users.Key("ada"): {{
			Data: []byte(`{"born":1815}`), ContentType: "application/json; charset=utf-8",
			Meta:    map[string]string{"by": "clerk", "source": "census"},
			Indexes: map[string][]string{"born_int": {"1815"}, "tag_bin": {"maths", "poetry"}},
			Links:   []client.Link{{Bucket: "users", Key: "charles", Tag: "friend"}},
		}},
		users.Key("\x00/\xff"): {{Data: []byte{0x1f, 0x8b, 0, 0xff}, ContentType: "application/octet-stream", Encoding: "gzip"}},
		users.Key("large"):     {large("early ")},
	}
	lateKeys = map[client.Key][]client.Value{
		users.Key("charles"): {{Data: []byte("engine"), ContentType: "text/plain", Indexes: map[string][]string{"born_int": {"-1", "1791"}}}},
		users.Key("lease"):   {{Data: []byte("long"), ContentType: "text/plain", Expires: time.Date(2100, 1, 2, 3, 4, 5, 0, time.UTC)}},
		users.Key("larger"):  {large("later on ")},
	}
)

// large returns a value of the size that storage keeps apart from its key.
func large(word string) client.Value {
	return client.Value{Data: bytes.Repeat([]byte(word), 1000), ContentType: "text/plain"}
}

var queries = map[client.IndexQuery][]client.Match{
	{Bucket: users, Index: "born_int", Low: "-9999", High: "9999"}: {
		{Key: users.Key("charles"), Term: "-1"}, {Key: users.Key("charles"), Term: "1791"}, {Key: users.Key("ada"), Term: "1815"},
	},
	{Bucket: users, Index: "tag_bin", Low: "a", High: "z"}:   {{Key: users.Key("ada"), Term: "maths"}, {Key: users.Key("ada"), Term: "poetry"}},
	{Bucket: carts, Index: "aisle_int", Low: "0", High: "9"}: {{Key: cart, Term: "7"}},
}
