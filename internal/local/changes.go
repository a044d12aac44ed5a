package local

import (
	"context"

	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
	"github.com/kvd/kvd/internal/service"
)

func (c *call) Changes(ctx context.Context, f backend.Follow) (page api.Changes, failure *backend.Failure) {
	follow := service.Follow{Type: f.Type, Bucket: f.Bucket, Prefix: f.Prefix, Since: f.Since, Wait: f.Wait, MaxResults: f.PageSize}
	failure = c.tryAs(ctx, service.Feed, func(r *service.Request) error {
		changes, err := r.Changes(ctx, follow)
		if err != nil {
			return err
		}
		page = httpapi.ExportChanges(changes)
		for _, e := range page.Changes {
			for i, s := range e.Siblings {
				e.Siblings[i].Value = append([]byte{}, s.Value...)
			}
		}
		return nil
	})
	return page, failure
}
