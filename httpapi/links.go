package httpapi

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/kvd/kvd/object"
)

var (
	// Clients send a fetched Link header back whole, the link to the bucket included.
	bucketLink = regexp.MustCompile(`^</(?:buckets|riak)/[^/>]+>\s*;\s*rel="up"\s*(?:,|$)`)
	keyLink    = regexp.MustCompile(`^</(?:buckets/([^/>]+)/keys|riak/([^/>]+))/([^/>]+)>\s*;\s*riaktag="([^"]*)"\s*(?:,|$)`)
)

// parseLinks returns the links to keys in a Link header, in either form of path.
func parseLinks(header string) ([]object.Link, error) {
	var links []object.Link
	for {
		header = strings.TrimLeft(header, ", \t")
		if header == "" {
			return links, nil
		}
		if up := bucketLink.FindString(header); up != "" {
			header = header[len(up):]
			continue
		}
		m := keyLink.FindStringSubmatch(header)
		if m == nil {
			return nil, badRequest(`the Link header has %.100q; a link looks like </buckets/BUCKET/keys/KEY>; riaktag="TAG"`, header)
		}
		bucket, bucketErr := url.QueryUnescape(cmp.Or(m[1], m[2]))
		key, keyErr := url.QueryUnescape(m[3])
		tag, tagErr := url.QueryUnescape(m[4])
		if err := cmp.Or(bucketErr, keyErr, tagErr); err != nil {
			return nil, badRequest("the Link header has %.100q: %v", m[0], err)
		}
		links = append(links, object.Link{Bucket: bucket, Key: key, Tag: tag})
		header = header[len(m[0]):]
	}
}

// formatLinks returns the items of a Link header, in the form of the request's path.
func (c *call) formatLinks(links []object.Link) []string {
	items := make([]string, 0, len(links)+1)
	for _, l := range links {
		items = append(items, "<"+c.keyPath(l.Bucket, l.Key)+`>; riaktag="`+url.QueryEscape(l.Tag)+`"`)
	}
	return append(items, "<"+c.bucketPath(c.key.Bucket)+`>; rel="up"`)
}

func (c *call) bucketsPath() string {
	if c.oldForm {
		return "/riak/"
	}
	return "/buckets/"
}

func (c *call) bucketPath(bucket string) string { return c.bucketsPath() + url.QueryEscape(bucket) }

func (c *call) keyPath(bucket, key string) string {
	if c.oldForm {
		return c.bucketPath(bucket) + "/" + url.QueryEscape(key)
	}
	return c.bucketPath(bucket) + "/keys/" + url.QueryEscape(key)
}
