package failover

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	idleConnections = 64
	idleTimeout     = time.Minute
)

// Access is how a client proves itself to nodes, and checks them. The zero value does neither.
type Access struct {
	Token string
	TLS   *tls.Config
}

// Check refuses a token that no header can carry. Its error does not repeat the token.
func (a Access) Check() error {
	if strings.ContainsFunc(a.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token is one word of printable ASCII, with no space or line break")
	}
	return nil
}

// Locate parses a node's URL. A bare HOST:PORT means https if there is a token or
// a TLS configuration, so that no token travels in the clear unless that is spelt out.
func (a Access) Locate(address string) (*url.URL, error) {
	full := strings.TrimSpace(address)
	switch {
	case strings.Contains(full, "://"):
	case a == Access{}:
		full = "http://" + full
	default:
		full = "https://" + full
	}
	base, err := url.Parse(strings.TrimRight(full, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || strings.ContainsAny(full, "?#,") {
		if at := strings.LastIndexByte(address, '@'); at >= 0 { // what stands before it may be a password
			address = "..." + address[at:]
		}
		return nil, fmt.Errorf("%q is not a node's URL, such as http://HOST:8098", address)
	}
	if base.Scheme == "http" && a.TLS != nil {
		return nil, fmt.Errorf("%s would not use TLS, though a CA or other TLS settings were given; write https://", base.Redacted())
	}
	return base, nil
}

// HTTPClient returns a client that keeps many connections and leaves bodies as they are sent.
func (a Access) HTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: a.TLS.Clone(),
		MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTimeout, DisableCompression: true,
	}}
}

// Sign adds the token, if there is one.
func (a Access) Sign(h http.Header) {
	if a.Token != "" {
		h.Set("Authorization", "Bearer "+a.Token)
	}
}

// ErrNeedsHTTPS says that plain HTTP was sent to a port that speaks TLS.
var ErrNeedsHTTPS = errors.New("it speaks only HTTPS, so its URL must begin with https://")

// NeedsHTTPS recognises net/http's answer in that case.
func NeedsHTTPS(status int, body []byte) bool {
	return status == http.StatusBadRequest && strings.HasPrefix(string(body), "Client sent an HTTP request to an HTTPS server")
}
