package httpapi

import (
	"net/http"
	"strings"

	"github.com/kvd/kvd/internal/service"
)

// secretOf returns what a request offers as a token, or "".
func secretOf(r *http.Request) string {
	scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	_, password, _ := r.BasicAuth()
	return password
}

// authenticate finds the request's token, or says how to send one.
func (c *call) authenticate() (err error) {
	secret := secretOf(c.r)
	c.caller.Token, err = c.Service.Authenticate(c.r.Context(), secret)
	if err == nil || service.AsError(err).Kind != service.Unauthenticated {
		return err
	}
	c.header.Set("WWW-Authenticate", `Bearer realm="kvd"`)
	// A browser would remember a password, and attach it to what other sites' pages ask for.
	if c.r.Header["Sec-Fetch-Site"] == nil {
		c.header.Add("WWW-Authenticate", `Basic realm="kvd"`)
	}
	if secret == "" {
		return refuse(http.StatusUnauthorized, "%v: send Authorization: Bearer SECRET, or the secret as the password of Basic", err)
	}
	return err
}
