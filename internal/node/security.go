package node

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/admin/credentials"
)

// openCredentials refuses to leave a node unprotected by accident.
func (s Settings) openCredentials() (*credentials.Dir, error) {
	dir, err := credentials.Open(s.Credentials)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSettings, err)
	}
	missing := dir.Missing()
	if s.Insecure || len(missing) == 0 {
		return dir, nil
	}
	if s.Credentials != "" {
		return nil, fmt.Errorf("%w: %s lacks %s; kvd init makes all that a node needs, or pass --insecure to do without",
			ErrSettings, s.Credentials, strings.Join(missing, " and "))
	}
	for _, addr := range s.ownAddrs() {
		if host, _, _ := net.SplitHostPort(addr); !loopback(host) {
			return nil, fmt.Errorf("%w: other machines can reach %s, so the node needs credentials: "+
				"make them with kvd init DIR HOST..., and pass --credentials DIR/node; or pass --insecure to let anyone in", ErrSettings, addr)
		}
	}
	return dir, nil
}

func loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// localOnly guards a node that nothing but its loopback address protects. A web
// page can point a name of its own at that address, but cannot hide the name.
func localOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "" || loopback((&url.URL{Host: r.Host}).Hostname()) {
			next.ServeHTTP(w, r)
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("X-Kvd-Outcome", string(api.NotApplied))
		}
		http.Error(w, "a node without credentials answers only to localhost and loopback addresses; "+
			"behind a proxy, give it credentials or pass --insecure", http.StatusForbidden)
	})
}
