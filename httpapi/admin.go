package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service"
)

func (c *call) ping() error {
	c.send(http.StatusOK, "text/html", []byte("OK")) // Riak's clients compare it exactly
	return nil
}

func (c *call) live() error {
	c.send(http.StatusOK, plainText, []byte("OK\n"))
	return nil
}

func (c *call) ready() error {
	if err := c.Admin.Serving(c.r.Context()); err != nil {
		return service.NotReady(err)
	}
	return c.live()
}

func (c *call) scrape() error { return c.delegate(c.Metrics) }

func (c *call) showPage() error { return c.delegate(c.page) }

func (c *call) delegate(h http.Handler) error {
	c.limitSending()
	h.ServeHTTP(keepCacheHeaders(c.w), c.r)
	return nil
}

func (c *call) status() error { return ask(c, service.DefaultTimeout, c.Admin.Overview) }

func (c *call) inspect() error {
	if err := c.Service.CheckType(c.key.Type); err != nil {
		return err
	}
	return ask(c, service.DefaultTimeout, func(ctx context.Context) (admin.Inspection, error) {
		return c.Admin.Inspect(ctx, c.key)
	})
}

// change is strict about its input: a misplaced dry_run or name, if ignored,
// would take the wrong node out of the cluster.
func change(action admin.Action) handler {
	return func(c *call) error {
		if name, found := c.paramBesideTimeout(); found {
			return badRequest("%s takes no parameter %.40q; its options go in the JSON body", action, name)
		}
		asked := admin.Change{Action: action}
		if err := c.readChange(&asked); err != nil {
			return err
		}
		if err := asked.Validate(); err != nil {
			return badRequest("%v", err)
		}
		return ask(c, defaultChangeTimeout, func(ctx context.Context) (admin.Plan, error) {
			return c.Admin.Change(ctx, asked)
		})
	}
}

// readChange refuses null, which would select a default: a null name would make this very node leave.
func (c *call) readChange(asked *admin.Change) error {
	body, err := c.body(maxJSONBytes)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if err := cmp.Or(decodeJSON(body, asked), decodeJSON(body, &fields)); err != nil {
		return err
	}
	for name, value := range fields {
		if string(value) == "null" {
			return badRequest("the field %.40q is null; give it a value, or leave it out", name)
		}
	}
	return nil
}

// ask puts a question to the Admin within the request's time, and sends its answer.
func ask[T any](c *call, usualTimeout time.Duration, question func(context.Context) (T, error)) error {
	timeout, err := c.adminTimeout(usualTimeout)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), timeout)
	defer cancel()
	answer, err := question(ctx)
	if err != nil {
		return refusalAs(http.StatusConflict, err)
	}
	return sendJSON(c, answer)
}
