package pbapi

import (
	"crypto/tls"
	"time"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// login is how far a connection has come in starting TLS and showing a token.
type login struct {
	encrypted    bool
	secret       string
	failedLogins int
	// loginBy is when a stranger's connection ends. It is zero once the client may make requests.
	loginBy time.Time
}

func (c *conn) beginLogin() {
	if c.authenticate() != nil {
		c.loginBy = time.Now().Add(maxLoginTime)
	}
}

func (c *conn) checkEncrypted() error {
	if c.cfg.TLS != nil && !c.encrypted {
		return refuse("Security is enabled, please STARTTLS first")
	}
	return nil
}

// authenticate finds the token for each request anew, so that revoking it reaches the connections that are open.
func (c *conn) authenticate() (err error) {
	if err := c.checkEncrypted(); err != nil {
		return err
	}
	c.caller.Token, err = c.cfg.Service.Authenticate(c.running, c.secret)
	switch {
	case err == nil:
		c.loginBy = time.Time{}
	case c.secret == "":
		return refuse("Security is enabled, please authenticate first")
	case isKind(err, service.Unauthenticated):
		return c.hangUp("Authentication failed: %v", err)
	}
	return err
}

func (c *conn) startTLS() error {
	switch {
	case c.cfg.TLS == nil:
		return refuse("Security not enabled; STARTTLS not allowed.")
	case c.encrypted:
		return refuse("TLS has been started already")
	case c.unread > 0 || c.in.Buffered() > 0:
		// Bytes that came in the clear must not pass for encrypted ones.
		return c.hangUp("nothing may follow STARTTLS until it has been answered")
	}
	if err := c.send(riakpb.CodeStartTLS, nil); err != nil {
		return err
	}
	if err := c.out.Flush(); err != nil {
		return err
	}
	secured := tls.Server(c.accepted, c.cfg.TLS)
	c.socket, c.encrypted = secured, true
	c.in.Reset(secured)
	c.out.Reset(secured)
	if err := secured.Handshake(); err != nil {
		c.cfg.Log.Debug("TLS handshake error", "protocol", "pb", "client", c.accepted.RemoteAddr(), "err", err)
		return c.hangUp("%v", err)
	}
	return nil
}

// logIn takes the password for a token's secret, and ignores the user. Secrets
// cannot be guessed, so unlike Riak it does not delay its answer to a wrong one.
func (c *conn) logIn() error {
	if err := c.checkEncrypted(); err != nil {
		return err
	}
	if c.unread > bufferBytes {
		return c.hangUp("the user and the password have %d bytes; the limit is %d", c.unread, bufferBytes)
	}
	encoded, err := c.readSmall()
	if err != nil {
		return err
	}
	var req riakpb.AuthRequest
	if err := decode(encoded, &req); err != nil {
		return err
	}
	if _, err := c.cfg.Service.Authenticate(c.running, string(req.Password)); err != nil {
		c.failedLogins++
		c.finished = c.failedLogins >= maxFailedLogins
		return reword(err, service.Unauthenticated, "Authentication failed")
	}
	c.secret, c.loginBy = string(req.Password), time.Time{}
	return c.send(riakpb.CodeAuthResponse, nil)
}
