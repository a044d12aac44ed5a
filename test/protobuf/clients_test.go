package protobuf

import (
	"testing"

	goclient "github.com/kvd/kvd/client"
)

// These tests send what Riak's official clients do, going by their source.

func TestDotNetSendsAFlagWithEveryFieldOfAMap(t *testing.T) {
	c := oneNode(t)
	c.gets(update, k+`type:"map" return_body:true include_context:false op{map{
		updates{field{name:"a" type:COUNTER} counter{increment:2} flag:ENABLE}
		updates{field{name:"b" type:SET} set{adds:"x"} flag:ENABLE}
		updates{field{name:"c" type:REGISTER} register:"y" flag:ENABLE}
		updates{field{name:"d" type:MAP} flag:ENABLE map{updates{field{name:"e" type:FLAG} flag:ENABLE}}}}}`,
		`map{field{name:"a" type:COUNTER} counter:2} map{field{name:"b" type:SET} set:"x"} map{field{name:"c" type:REGISTER} register:"y"}
		map{field{name:"d" type:MAP} map{field{name:"e" type:FLAG} flag:true}}`)
	c.isRefused(update, k+`type:"map" op{map{updates{field{name:"a" type:COUNTER} flag:ENABLE}}}`, `the field "a" needs exactly one`)
}

// Ruby sends the encoding of the string as the charset, whatever the content type says.
func TestRubysCharsetYieldsToOneInTheContentType(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for sent, want := range map[string]string{
		`content_type:"text/plain" charset:"ASCII-8BIT"`:                "ASCII-8BIT",
		`content_type:"text/plain; charset=utf-8" charset:"UTF-8"`:      "utf-8",
		`content_type:"text/plain; charset=utf-8" charset:"ASCII-8BIT"`: "utf-8",
	} {
		s.do(put, k+`content{value:"v" `+sent+`}`)
		s.holds(k, `value:"v" `+sent)
		found, err := s.Get(t.Context(), goclient.Bucket{Name: "b"}.Key("k"))
		must(t, err)
		if got := found.Values[0].ContentType; got != "text/plain; charset="+want {
			t.Errorf("the normal form of %s is %s", sent, got)
		}
	}
}

func TestPythonsLinksNeedNoTag(t *testing.T) {
	c := oneNode(t)
	c.do(put, k+`content{value:"v" links{bucket:"people" key:"ada" tag:""}}`)
	if got := c.read(k).Content[0].Links; len(got) != 1 || string(got[0].Key) != "ada" || got[0].Tag == nil || len(got[0].Tag) > 0 {
		t.Errorf("the links are %v", got)
	}
}
