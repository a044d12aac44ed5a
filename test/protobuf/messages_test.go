package protobuf

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kvd/kvd/pbapi/riakpb"
)

func TestWhatAGetLeavesOut(t *testing.T) {
	c := oneNode(t)
	c.gets(get, k+`deleted_vclock:true`, ``)
	c.do(remove, k)
	c.gets(put, k+`content{value:"v" usermeta{key:"m"}}`, ``)
	found := c.read(k + `head:true`)
	if content := found.Content[0]; content.Value == nil || len(content.Value) > 0 || len(content.Usermeta) != 1 {
		t.Errorf("the head is %v", found)
	}
	c.gets(get, k+`if_modified:`+quote(found.Vclock), `unchanged:true`)
	c.do(put, k+`content{value:"w"}`)
	for _, stale := range []string{quote(found.Vclock), `"from Riak"`} {
		if got := c.read(k + `if_modified:` + stale); len(got.Content) != 1 || got.Unchanged != nil {
			t.Errorf("with a stale vclock: %v", got)
		}
	}
	c.do(remove, k)
	c.gets(get, k+`if_modified:`+quote(found.Vclock), ``)
	if got := c.read(k + `deleted_vclock:true`); len(got.Content) > 0 || len(got.Vclock) == 0 {
		t.Errorf("a deleted key is %v", got)
	}
}

func TestConditionsHaveRiaksWords(t *testing.T) {
	c := oneNode(t)
	const create, swap = k + `content{value:"a"} if_none_match:true `, k + `content{value:"b"} if_not_modified:true `
	c.isRefused(put, swap, "notfound")
	c.do(put, create)
	c.isRefused(put, create, "match_found")
	c.isRefused(put, swap, "modified")
	sawA := `vclock:` + quote(c.read(k).Vclock)
	c.isRefused(put, swap+sawA+`if_none_match:true`, "match_found")
	c.do(put, swap+sawA)
	c.isRefused(put, swap+sawA, "modified")
	c.do(remove, k)
	c.isRefused(put, swap+sawA, "notfound")
}

func TestAdditionsComeOnlyWhenAskedFor(t *testing.T) {
	c := oneNode(t)
	c.do(setBucket, `bucket:"b" props{ttl:60 sloppy_quorum:true}`)
	for _, asked := range []bool{false, true} {
		if asked {
			must(t, c.AskForAdditions())
		}
		key := fmt.Sprintf(`bucket:"b" key:"%t" `, asked)
		written := c.do(put, key+`content{value:"v"} if_none_match:true`).(*riakpb.PutResponse)
		failure := c.isRefused(put, key+`content{value:"v"} if_none_match:true`, "match_found")
		props := c.do(getBucket, `bucket:"b"`).(*riakpb.PropsResponse).Props
		present := []bool{
			written.Fence != nil, failure.MayHaveApplied != nil, failure.Cause != nil, c.read(key).Content[0].Expires != nil,
			props.GetTtl() == 60, props.GetSloppyQuorum(), props.DvvEnabled != nil,
		}
		if slices.Contains(present, !asked) {
			t.Errorf("asked: %t; present: %v", asked, present)
		}
	}
}

func TestListingsStreamAsRiaksDo(t *testing.T) {
	c := oneNode(t)
	c.gets(listBuckets, ``, ``)
	c.gets(listKeys, `bucket:"b"`, `done:true`)
	for i, name := range []string{"x", "y"} {
		c.do(put, fmt.Sprintf(`bucket:"b" key:%q content{value:"" indexes{key:"n_int" value:"%d"}}`, name, i))
	}
	c.gets(listBuckets, ``, `names:"b"`)
	c.gets(listBuckets, `stream:true timeout:600000`, `names:"b"`, `done:true`)
	c.gets(listKeys, `bucket:"b"`, `names:["x","y"]`, `done:true`)

	const all = `bucket:"b" index:"n_int" kind:RANGE range_min:"0" range_max:"9" `
	c.gets(index, all+`return_terms:true`, `results{key:"0" value:"x"} results{key:"1" value:"y"}`)
	c.gets(index, `bucket:"b" index:"n_int" kind:EQUAL term:"1" return_terms:true`, `keys:"y"`)
	c.gets(index, `bucket:"b" index:"$bucket" kind:EQUAL return_terms:true term_regex:"x"`, `keys:"x"`)
	next := `continuation:` + quote(c.do(index, all+`max_results:1`).(*riakpb.IndexResponse).Continuation)
	c.gets(index, all+`max_results:1 stream:true`, `keys:"x"`, next+`done:true`)
	c.gets(index, all+next, `keys:"y"`)
}

func TestAListingOfManyStepsIsWholeInOneFrame(t *testing.T) {
	c := oneNode(t)
	const keys, terms = 8, 900
	content := `content{value:""`
	for term := range terms {
		content += fmt.Sprintf(` indexes{key:"n_int" value:"%d"}`, term)
	}
	for key := range keys {
		c.do(put, fmt.Sprintf(`bucket:"b" key:"%d" %s}`, key, content))
	}
	got := c.do(index, `bucket:"b" index:"n_int" kind:RANGE range_min:"0" range_max:"9999"`).(*riakpb.IndexResponse)
	if len(got.Keys) != keys*terms || got.Done != nil {
		t.Errorf("got %d keys and done %v, want %d and none", len(got.Keys), got.Done, keys*terms)
	}
}

func TestPropertiesCanBePutBack(t *testing.T) {
	c := oneNode(t)
	must(t, c.AskForAdditions())
	for _, bucket := range []string{`bucket:"b" `, `bucket:"b" type:"hll" `} {
		c.do(setBucket, bucket+fmt.Sprintf(`props{w:%d pr:1 repl:OFF sync_on_write:"all"}`, riakpb.QuorumOne))
		props := c.do(getBucket, bucket).(*riakpb.PropsResponse).Props
		if props.GetW() != riakpb.QuorumOne || props.GetPr() != 1 || string(props.SyncOnWrite) != "all" || string(props.Linkfun.Function) != "mapreduce_linkfun" {
			t.Errorf("got %v", props)
		}
		c.do(setBucket, fmt.Sprintf(`%s props{%v}`, bucket, props))
		c.gets(getBucket, bucket, fmt.Sprintf(`props{%v}`, props))
	}
}

func TestDatatypesTellAbsentFromEmpty(t *testing.T) {
	c := oneNode(t)
	const bare = `include_context:false `
	c.gets(fetch, k+`type:"set"`, `type:SET`)
	c.gets(update, k+`type:"set" op{set{adds:"a"}}`, ``)
	c.gets(update, k+`type:"set" op{set{removes:"a"}}`, ``)
	c.gets(fetch, k+bare+`type:"set"`, `type:SET value{}`)
	c.gets(update, k+`type:"counter" op{counter{}} return_body:true context:"ignored"`, `counter:1`)
	c.gets(update, k+`type:"counter" op{counter{increment:-1}} return_body:true`, `counter:0`)
	c.gets(update, k+`type:"gset" op{gset{adds:["b",""]}} return_body:true`, `gset:["","b"]`)
	c.gets(update, k+bare+`type:"map" return_body:true op{map{
		updates{field{name:"" type:REGISTER} register:""} updates{field{name:"f" type:FLAG} flag:DISABLE}}}`,
		`map{field{name:"" type:REGISTER} register:""} map{field{name:"f" type:FLAG} flag:false}`)

	c.do(setBucket, `bucket:"b" props{allow_mult:true}`)
	c.gets(getCounter, k, ``)
	for range 2 {
		c.gets(updateCounter, k+`amount:5 idempotency_key:"once"`, ``)
	}
	c.gets(fetch, k+`type:"default"`, `type:COUNTER value{counter:5}`)
}

// refusals also seed the fuzzer.
var refusals = []struct {
	exchange
	text, want string
}{
	{get, k + `type:"t"`, "No bucket-type named 't'"},
	{put, k + `type:"t" content{value:""}`, "No bucket-type named 't'"},
	{remove, k + `type:"t"`, "No bucket-type named 't'"},
	{preflist, k + `type:"t"`, "No bucket-type named 't'"},
	{listBuckets, `type:"t"`, "No bucket-type named 't'"},
	{listKeys, `bucket:"b" type:"t"`, "No bucket-type named 't'"},
	{resetBucket, `bucket:"b" type:"t"`, "No bucket-type named 't'"},
	{getType, `type:"t"`, `Invalid bucket type: <<"t">>`},
	{setType, `type:"t" props{}`, "Invalid bucket properties: not_active"},
	{fetch, k + `type:"t"`, "Error no bucket type `<<\"t\">>`"},

	{put, `bucket:"b" key:"" content{value:""}`, "neither the bucket name nor the key"},
	{put, k + `content{value:""} asis:true`, "kvd does not store a value asis"},
	{put, k + `content{value:"" deleted:true}`, "a put cannot store a tombstone"},
	{put, k + `content{value:""} idempotency_key:""`, "the idempotency key is empty"},
	{put, k + `content{value:""} ttl:-2`, "a ttl must be"},
	{get, k + `r:4`, "the parameter r "},
	{index, `bucket:"b" index:"" kind:EQUAL term:"a"`, "the query names no index"},
	{index, `bucket:"b" index:"a_bin" kind:RANGE range_min:"a"`, "Invalid range query"},
	{index, `bucket:"b" index:"a_bin" kind:7`, "the query's kind is 7"},
	{setBucket, `bucket:"" type:"multi" props{r:1}`, "Bucket cannot be zero-length"},
	{setBucket, `bucket:"b" props{precommit{name:"f"}}`, "Invalid bucket properties: kvd has no commit hooks"},
	{setBucket, `bucket:"b" props{repl:BOTH}`, "Invalid bucket properties: kvd has no replication"},
	{setBucket, `bucket:"b" props{consistent:true}`, "Invalid bucket properties: the property consistent"},

	{fetch, k + `type:"multi"`, "Bucket datatype 'undefined' is not a supported type"},
	{updateCounter, k + `amount:1`, `"Counters require bucket property 'allow_mult=true'"`},
	{update, k + `type:"map" op{set{}}`, "Operation type is `set` but  bucket type is `map`."},
	{update, k + `type:"set" op{set{removes:"x"}}`, `{precondition,{not_present,<<"x">>}}`},
	{update, k + `type:"set" op{set{} gset{}}`, "an update needs exactly one operation"},
	{update, k + `type:"map" op{map{updates{field{name:"f" type:SET} counter{}}}}`, `the field "f" needs exactly one`},
	{update, k + `type:"map" op{map{updates{field{name:"f" type:FLAG} flag:3}}}`, `the field "f" needs exactly one`},
	{update, k + `type:"map" op{map{removes{name:"f" type:9}}}`, `the field "f" must be`},

	{exchange{code: 23}, ``, "Unknown message code: 23; kvd has no MapReduce"},
	{exchange{code: 70}, ``, "Unknown message code: 70; kvd has no coverage"},
	{exchange{code: riakpb.CodeGetRequest}, ``, "the message is malformed"},
	{exchange{code: riakpb.CodeStartTLS}, ``, "Security not enabled; STARTTLS not allowed."},
}

func TestRefusalsSayWhyAndKeepTheConnection(t *testing.T) {
	c := oneNode(t)
	for _, r := range refusals {
		c.isRefused(r.exchange, r.text, r.want)
	}
	c.gets(listBuckets, ``, ``)
}
