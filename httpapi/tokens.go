package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/internal/service/auth"
)

func (c *call) listTokens() error {
	tokens, err := c.Admin.Tokens()
	if err != nil {
		return service.NotReady(err)
	}
	return sendJSON(c, tokens)
}

// A grantName may be left out, but not be empty: an unset variable in a script
// must not widen a grant.
type grantName string

func (n *grantName) UnmarshalJSON(data []byte) error {
	var name api.Bytes
	if err := name.UnmarshalJSON(data); err != nil {
		return err
	}
	*n = grantName(name)
	if name == "" {
		return badRequest(`a grant's "type" or "bucket" is empty; to mean all of them, leave it out`)
	}
	return nil
}

func (c *call) createToken() error {
	var asked struct {
		Name   string `json:"name"`
		Grants []struct {
			Right  auth.Right `json:"right"`
			Type   grantName  `json:"type"`
			Bucket grantName  `json:"bucket"`
		} `json:"grants"`
	}
	if err := readJSON(c, maxJSONBytes, &asked); err != nil {
		return err
	}
	token := auth.Token{Name: asked.Name, Grants: []auth.Grant{}}
	for _, g := range asked.Grants {
		token.Grants = append(token.Grants, auth.Grant{Right: g.Right, Type: string(g.Type), Bucket: string(g.Bucket)})
	}
	if err := token.Validate(); err != nil {
		return badRequest("%v", err)
	}
	return ask(c, defaultChangeTimeout, func(ctx context.Context) (admin.NewToken, error) {
		secret, err := c.Admin.CreateToken(ctx, token)
		return admin.NewToken{Secret: secret}, err
	})
}

// rotateToken is strict about its input: a misplaced grace, if ignored, would lock the token's clients out.
func (c *call) rotateToken() error {
	if name, found := c.paramBesideTimeout(); found {
		return badRequest("rotate takes no parameter %.40q; its options go in the JSON body", name)
	}
	asked := struct {
		Grace *int64 `json:"grace_seconds"`
	}{new(int64(0))}
	if err := readJSON(c, maxJSONBytes, &asked); err != nil {
		return err
	}
	if most := int64(admin.MaxGrace / time.Second); asked.Grace == nil || *asked.Grace < 0 || *asked.Grace > most {
		return badRequest(`"grace_seconds" must be from 0 to %d`, most)
	}
	return ask(c, defaultChangeTimeout, func(ctx context.Context) (admin.Rotation, error) {
		rotation, err := c.Admin.RotateToken(ctx, c.names["name"], time.Duration(*asked.Grace)*time.Second)
		if errors.Is(err, admin.ErrNoToken) {
			err = refusalAs(http.StatusNotFound, err)
		}
		return rotation, err
	})
}

func (c *call) revokeToken() error {
	timeout, err := c.adminTimeout(defaultChangeTimeout)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), timeout)
	defer cancel()
	if err := c.Admin.RevokeToken(ctx, c.names["name"]); err != nil {
		return refusalAs(http.StatusNotFound, err)
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}
