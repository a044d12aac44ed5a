package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestDropRemovesABucketOrAType(t *testing.T) {
	s := serveNew(t, "a")
	s.kvd("props", "--type", "t", "--set", "allow_mult=true").exits(exitDone)
	for _, where := range [][]string{{"b"}, {"kept"}, {"b", "--type", "t"}, {"c", "--type", "t"}} {
		for _, key := range []string{"k1", "k2"} {
			s.kvd(append([]string{"put", where[0], key, "v"}, where[1:]...)...).prints("")
		}
	}

	s.kvd("drop").exits(exitUsage, "name a BUCKET")
	s.kvd("drop", "--type", "t").exits(exitUsage, "--all")
	s.kvd("drop", "b", "--type", "t", "--all").exits(exitUsage)
	s.kvd("drop", "--all").exits(exitUsage, "default type")
	s.kvd("drop", "b", "--type", "typo").exits(exitFailed, "typo")
	s.kvd("drop", "b", "--dry-run").exits(exitDone, `Would drop the bucket "b", with 2 keys and `)
	s.kvd("keys", "b").prints("k1\nk2\n")

	s.kvd("drop", "b").exits(exitDone, `Dropped the bucket "b", with 2 keys and `)
	s.kvd("buckets").prints("kept\n")
	s.kvd("keys", "b", "--type", "t").prints("k1\nk2\n")
	s.kvd("drop", "--type", "t", "--all", "--url", hangUp(t)+","+s.url).exits(exitDone, `all buckets of the type "t", with 4 keys and `, "in 2 buckets")
	s.kvd("buckets", "--type", "t").prints("")
	s.kvd("props", "--type", "t", "--json").exits(exitDone, `"allow_mult": true`)

	s.kvd("put", "b", "k2", "new").prints("")
	s.stop()
	s = serveIn(t, s.dir, "--name", "a")
	s.kvd("keys", "b").prints("k2\n")
	s.kvd("get", "b", "k1").exits(exitFailed, "not found")
}

func TestDeleteByPrefixRemovesJustThoseKeys(t *testing.T) {
	s := serveNew(t, "a")
	var lines strings.Builder
	for i := range 2*deleteBatch + 1 {
		fmt.Fprintf(&lines, `{"key":"old/%d","value":"v"}`+"\n", i)
	}
	s.pipe(lines.String()+`{"key":"old","value":"v"}`+"\n"+`{"key":"p","value":"v"}`, "import", "b", "-").exits(exitDone)

	s.kvd("delete", "b").exits(exitUsage, "KEY is missing")
	s.kvd("delete", "b", "--prefix", "").exits(exitUsage, "kvd drop")
	s.kvd("delete", "b", "old", "--prefix", "old/").exits(exitUsage)
	s.kvd("delete", "b", "old", "--dry-run").exits(exitUsage)
	s.kvd("delete", "b", "--prefix", "old/", "--w", "9").exits(exitFailed, "At least 0 keys")
	s.kvd("delete", "b", "--prefix", "old/", "--dry-run").prints(`Would delete 1,001 keys with the prefix "old/" from the bucket "b".` + "\n")

	s.kvd("delete", "b", "--prefix", "old/", "--json").prints(`{"keys":1001}` + "\n")

	s.kvd("keys", "b").prints("old\np\n")
	s.kvd("delete", "b", "--prefix", "old/").exits(exitDone, "Deleted 0 keys")
}

func TestDropDoesNotTakeANameFromTheTableForAnEmptyBucket(t *testing.T) {
	s := serveNew(t, "a")
	s.kvd("props", "--type", "t", "--set", "allow_mult=true").exits(exitDone)
	s.kvd("put", "b", "k", "v", "--type", "t").prints("")
	s.kvd("put", "x/y", "k", "v").prints("")
	s.kvd("buckets", "--long").exits(exitDone, "t/b", "x%2Fy")

	s.kvd("drop", "t/b").exits(exitUsage, `the bucket "b" of the type "t"`, "kvd drop b --type t")
	s.kvd("drop", "t/b", "--dry-run").exits(exitUsage, "kvd drop b --type t")
	s.kvd("drop", "t/*").exits(exitUsage, "kvd drop --all --type t")
	s.kvd("drop", "x%2Fy").exits(exitUsage, "kvd drop x/y --type default")

	// Such a name stands for itself if its bucket has keys, if the other has none, or if the type is given.
	s.kvd("put", "t/b", "k", "v").prints("")
	s.kvd("drop", "t/b").exits(exitDone, `Dropped the bucket "t/b", with 1 key`)
	s.kvd("drop", "t/c").exits(exitDone, "with 0 keys")
	s.kvd("drop", "typo/b").exits(exitDone, "with 0 keys")
	s.kvd("drop", "t/b", "--type", "default").exits(exitDone, "with 0 keys")
	s.kvd("keys", "b", "--type", "t").prints("k\n")
	s.kvd("keys", "x/y").prints("k\n")
}
