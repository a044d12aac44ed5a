package pbapi

import (
	"cmp"
	"time"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/ring"
)

// bucketOf refuses an empty name, which to the service would mean the whole type.
func bucketOf(bucketType, bucket []byte) (ring.Scope, error) {
	if len(bucket) == 0 {
		return ring.Scope{}, refuse("Bucket cannot be zero-length")
	}
	return ring.Scope{Type: string(bucketType), Bucket: string(bucket)}, nil
}

func (c *conn) receiveBucket() (ring.Scope, error) {
	var req riakpb.BucketRequest
	if err := c.receive(&req); err != nil {
		return ring.Scope{}, err
	}
	return bucketOf(req.Type, req.Bucket)
}

func (c *conn) getBucket() error {
	scope, err := c.receiveBucket()
	if err != nil {
		return err
	}
	return noSuchType(c.sendProps(scope), scope.Type)
}

func (c *conn) getType() error {
	var req riakpb.GetTypeRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	return reword(c.sendProps(ring.Scope{Type: string(req.Type)}), service.NotFound, `Invalid bucket type: <<"%s">>`, req.Type)
}

func (c *conn) sendProps(scope ring.Scope) error {
	props, err := c.request.Props(scope)
	if err != nil {
		return err
	}
	return c.send(riakpb.CodePropsResponse, &riakpb.PropsResponse{Props: c.describeProps(props)})
}

func (c *conn) setBucket() error {
	var req riakpb.SetBucketRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	scope, err := bucketOf(req.Type, req.Bucket)
	if err != nil {
		return err
	}
	return noSuchType(c.setProps(scope, req.Props), scope.Type)
}

// setType cannot create a type, as in Riak, so a misspelt name is an error. Types can never be deleted.
func (c *conn) setType() error {
	var req riakpb.SetTypeRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	key := keyOf(req.Type, nil, nil)
	if err := cmp.Or(c.caller.Authorize(service.AdminHere, key), c.cfg.Service.CheckType(key.Type)); err != nil {
		return reword(err, service.NotFound, "Invalid bucket properties: not_active")
	}
	return c.setProps(ring.Scope{Type: key.Type}, req.Props)
}

func (c *conn) setProps(scope ring.Scope, sent *riakpb.Props) error {
	changes, err := propsOf(sent)
	if err != nil {
		return err
	}
	err = c.persist(defaultTimeout, always, func(left time.Duration) error {
		return c.request.SetProps(c.running, scope, changes, left)
	})
	if err != nil {
		return reword(err, service.BadInput, "Invalid bucket properties: %v", err)
	}
	return c.send(riakpb.CodeSetPropsResponse, nil)
}

func (c *conn) resetBucket() error {
	scope, err := c.receiveBucket()
	if err != nil {
		return err
	}
	err = c.persist(defaultTimeout, always, func(left time.Duration) error { return c.request.ResetProps(c.running, scope, left) })
	if err != nil {
		return noSuchType(err, scope.Type)
	}
	return c.send(riakpb.CodeResetBucketResponse, nil)
}
