package httpapi

import "cmp"

// Unknown parameters are ignored, as in Riak, whose clients send some to every route. But a name that
// kvd gives a meaning elsewhere is refused where ignoring it would store or find something else than was asked.

// A misplaced is such a name, and what to do instead.
type misplaced struct{ name, advice string }

var (
	notInWrites = []misplaced{
		{"if_match", "a put or delete takes the header If-Match, and an operation in a batch the field if_match"},
		{"if_absent", "a put takes the header If-None-Match: *, and an operation in a batch the field if_absent"},
		{"idempotency_key", "send the header Idempotency-Key, or in a batch the field idempotency_key"},
		{"context", "a put or delete takes the header X-Riak-Vclock; a batch or a data type has it in the body"},
		{"expires", "give ttl, in seconds, or in a batch the field content.expires"},
		{"dry_run", "a write cannot be tried out"},
	}
	notInDeletes  = []misplaced{{"ttl", "a delete takes effect at once; to have a value expire, put it with a ttl"}}
	notInBatches  = []misplaced{{"ttl", "each operation has its own field ttl"}}
	notInQueries  = []misplaced{{"limit", "the size of a page is max_results"}}
	notInFeeds    = []misplaced{{"order", "a feed has only one; for the latest keys, query an index with order=desc"}}
	notInListings = []misplaced{{"term_regex", "it is for index queries; to filter keys, query the index $bucket"}}

	onlyInKeyListings = []misplaced{{"prefix", "it is for a listing of keys"}}
	onlyInOpenRanges  = []misplaced{{"from", openRangeAdvice}, {"to", openRangeAdvice}}
)

const openRangeAdvice = "it is for /buckets/BUCKET/index/INDEX, with no term in the path"

// refuseMisplaced fails if one of the parameters has a value.
func (c *call) refuseMisplaced(lists ...[]misplaced) (err error) {
	if len(c.query) == 0 {
		return nil
	}
	for _, list := range lists {
		for _, m := range list {
			if c.query.Get(m.name) != "" {
				err = cmp.Or(err, badRequest("this request takes no parameter %s; %s", m.name, m.advice))
			}
		}
	}
	return err
}

// paramBesideTimeout finds a parameter other than timeout, for the routes that may ignore none.
func (c *call) paramBesideTimeout() (name string, found bool) {
	for name := range c.query {
		if name != "timeout" {
			return name, true
		}
	}
	return "", false
}
