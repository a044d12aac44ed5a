package cli

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestWatchPrintsEachChangeAndResumes(t *testing.T) {
	t.Parallel()
	s := serveNew(t, "a")
	s.kvd("put", "b", "old", "1").exits(exitDone)
	s.kvd("watch", "b").exits(exitFailed, "changes")
	s.kvd("props", "b", "--set", "changes=true").exits(exitDone)

	watch := s.kvd("watch", "b")
	cursor := watch.says(`(?s)^\{"key":"old","value":"1","content_type":"text/plain[^\n]*\n.*\{"cursor":"([^"]+)","caught_up":true,"as_of":"20`)[0]
	s.kvd("delete", "b", "old").exits(exitDone)
	watch.says(`\n\{"key":"old","deleted":true\}\n`)
	watch.stop()

	s.kvd("put", "b", "new", "2").exits(exitDone)
	s.kvd("watch", "b", "--once", "--since", cursor).exits(exitDone, `{"key":"old","deleted":true}`, `{"key":"new","value":"2"`)
	for _, narrow := range [][]string{{"--since", "now"}, {"--prefix", "z"}} {
		if out := s.kvd(append([]string{"watch", "b", "--once"}, narrow...)...).exits(exitDone, `"caught_up":true`).stdout.String(); strings.Contains(out, `"key"`) {
			t.Errorf("with %q it prints %s", narrow, out)
		}
	}

	s.kvd("watch", "b", "--since", "").exits(exitUsage, "--since is empty")
	s.kvd("props", "b", "--set", "changes=false").exits(exitDone)
	s.kvd("props", "b", "--set", "changes=true").exits(exitDone)
	s.kvd("watch", "b", "--since", cursor).exits(exitFailed, "leave out --since")

	s.kvd("props", "--type", "sets", "--set", "datatype=set").exits(exitDone)
	s.kvd("props", "--type", "sets", "b", "--set", "changes=true").exits(exitDone)
	request(t, http.MethodPost, s.url+"/types/sets/buckets/b/datatypes/k", `{"add":"x"}`, http.StatusNoContent)
	watch = s.kvd("watch", "--type", "sets", "b", "--retry-for", "50ms")
	watch.says(regexp.QuoteMeta(`"data":["x"]}`))

	s.stop()
	watch.says("Trying until a node answers")
	watch.stop()
	start(t, small, "watch", "b", "--retry-for", "50ms").exits(exitFailed, "is a node running there")
}
