package pbapi

import (
	"errors"
	"fmt"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// A route serves the requests that have one code.
type route struct {
	// handle receives the message, if there is one, and sends the answer unless it fails.
	handle func(*conn) error
	// permission is Riak's name for the right that the request needs.
	permission string
	// maxPayload, unless it is nil, returns the bytes that the message's value or operation may have.
	maxPayload func(*service.Service) int64
}

// maxOperationBytes leaves room for the tags around an operation's members and fields.
func maxOperationBytes(*service.Service) int64 { return 2 * datatype.MaxBytes }

var routes = [1 << 8]route{
	riakpb.CodePingRequest:        {handle: (*conn).ping},
	riakpb.CodeGetClientIDRequest: {handle: (*conn).getClientID},
	riakpb.CodeSetClientIDRequest: {handle: (*conn).setClientID},
	riakpb.CodeServerInfoRequest:  {handle: (*conn).serverInfo},

	riakpb.CodeGetRequest:      {handle: (*conn).get, permission: "riak_kv.get"},
	riakpb.CodePutRequest:      {handle: (*conn).put, permission: "riak_kv.put", maxPayload: (*service.Service).MaxValueBytes},
	riakpb.CodeDeleteRequest:   {handle: (*conn).delete, permission: "riak_kv.delete"},
	riakpb.CodePreflistRequest: {handle: (*conn).preflist, permission: "riak_kv.get_preflist"},

	riakpb.CodeFetchRequest:         {handle: (*conn).fetch, permission: "riak_kv.get"},
	riakpb.CodeUpdateRequest:        {handle: (*conn).update, permission: "riak_kv.put", maxPayload: maxOperationBytes},
	riakpb.CodeGetCounterRequest:    {handle: (*conn).getCounter, permission: "riak_kv.get"},
	riakpb.CodeUpdateCounterRequest: {handle: (*conn).updateCounter, permission: "riak_kv.put"},

	riakpb.CodeListBucketsRequest: {handle: (*conn).listBuckets, permission: "riak_kv.list_buckets"},
	riakpb.CodeListKeysRequest:    {handle: (*conn).listKeys, permission: "riak_kv.list_keys"},
	riakpb.CodeIndexRequest:       {handle: (*conn).queryIndex, permission: "riak_kv.index"},

	riakpb.CodeGetBucketRequest:   {handle: (*conn).getBucket, permission: "riak_core.get_bucket"},
	riakpb.CodeSetBucketRequest:   {handle: (*conn).setBucket, permission: "riak_core.set_bucket"},
	riakpb.CodeResetBucketRequest: {handle: (*conn).resetBucket, permission: "riak_core.set_bucket"},
	riakpb.CodeGetTypeRequest:     {handle: (*conn).getType, permission: "riak_core.get_bucket_type"},
	riakpb.CodeSetTypeRequest:     {handle: (*conn).setType, permission: "riak_core.set_bucket_type"},
}

// checkSize refuses a message by its length alone.
func (r *route) checkSize(size int64, s *service.Service) error {
	switch {
	case r.maxPayload != nil && size > r.maxPayload(s)+maxMessageBytes:
		return refuse("the message has %d bytes; the limit on what it stores is %d", size, r.maxPayload(s))
	case r.maxPayload == nil && size > maxMessageBytes:
		return refuse("the message has %d bytes; the limit is %d", size, maxMessageBytes)
	}
	return nil
}

// namePermission puts Riak's name for a missing right into the error, where clients look for it.
func (r *route) namePermission(err error) error {
	if e, ok := errors.AsType[*service.Error](err); ok && e.Kind == service.Denied {
		return refuse("Permission denied for %s: %s", r.permission, e.Cause)
	}
	return err
}

// unsupported begins as Riak does, and names the feature if the code is one of Riak's.
func unsupported(code riakpb.Code) error {
	message := fmt.Sprintf("Unknown message code: %d", code)
	for _, lack := range []struct {
		first, last riakpb.Code
		feature     string
	}{
		{23, 23, "MapReduce"},
		{27, 27, "search"},
		{40, 40, "Riak CS"},
		{54, 60, "search"},
		{70, 70, "coverage plans"},
		{90, 104, "time series"},
		{128, 130, "replication between clusters"},
		{200, 231, "replication between clusters, nor repair by clients"},
	} {
		if lack.first <= code && code <= lack.last {
			return refuse("%s; kvd has no %s", message, lack.feature)
		}
	}
	return refuse("%s", message)
}
