package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/settings"
)

const (
	// tokenSetting has no flag, since other users can read a command line.
	tokenSetting = "token"
	// maxCredentialBytes is several times a system's whole bundle of CAs.
	maxCredentialBytes = 2 << 20
)

// An endpoint is the settings that say where a cluster is, and how to be let in.
type endpoint struct {
	urls, tokenFile, caFile string
	// name is set for a command's second cluster. It is the flag that has its URLs, and begins the names
	// of its other settings, as in --to, --to-ca and KVD_TO_TOKEN. None of those defaults to the first cluster's.
	name string
}

// setting returns the endpoint's own name for a setting.
func (e *endpoint) setting(name string) string {
	if e.name == "" {
		return name
	}
	return e.name + "-" + name
}

func (e *endpoint) variable(setting string) string { return settings.Variable(e.setting(setting)) }

// define adds its flags. They, and those defined before them, become settings.
func (e *endpoint) define(flags *pflag.FlagSet, urlUsage string) {
	flags.StringVar(&e.urls, "url", defaultHTTPAddr, urlUsage)
	flags.StringVar(&e.tokenFile, "token-file", "", "the `FILE` that holds your token (default: the token in KVD_TOKEN)")
	flags.StringVar(&e.caFile, "ca", "", "the `FILE` of the CA that signed the nodes' certificates (default: the system's)")
	settings.Declare(flags)
}

// resolve returns the nodes' URLs, each with its scheme, and the Token and TLS, which may be zero.
func (e *endpoint) resolve(p *process) (cfg client.Config, err error) {
	cfg.Token, err = e.token(p.environ)
	if err != nil {
		return cfg, err
	}
	cfg.TLS, err = trusting(e.caFile)
	if err != nil {
		return cfg, usagef("--%s: %w", e.setting("ca"), err)
	}
	for address := range strings.SplitSeq(e.urls, ",") {
		base, err := accessOf(cfg).Locate(address)
		if err != nil {
			return cfg, usagef("--%s: %w", cmp.Or(e.name, "url"), err)
		}
		cfg.URLs = append(cfg.URLs, base.String())
	}
	return cfg, nil
}

// trusting returns nil, which trusts the system's CAs, if no file is named.
func trusting(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return nil, nil
	}
	pem, err := readCredential(caFile)
	if err != nil {
		return nil, err
	}
	cfg := &tls.Config{RootCAs: x509.NewCertPool()}
	if !cfg.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s has no certificate in PEM form; name a CA's, such as the ca.crt that kvd init made", caFile)
	}
	return cfg, nil
}

func accessOf(cfg client.Config) failover.Access {
	return failover.Access{Token: cfg.Token, TLS: cfg.TLS}
}

func (e *endpoint) token(environ []string) (string, error) {
	source, token, flag := e.variable(tokenSetting), settings.Lookup(environ, e.setting(tokenSetting)), e.setting("token-file")
	if token != "" && e.tokenFile != "" && e.tokenFile == settings.Lookup(environ, flag) {
		return "", usagef("both %s and %s are set; unset one", source, settings.Variable(flag))
	}
	if e.tokenFile != "" {
		text, err := readCredential(e.tokenFile)
		if err != nil {
			return "", usagef("--%s: %w", flag, err)
		}
		source, token = e.tokenFile, string(text)
		if strings.TrimSpace(token) == "" {
			return "", usagef("--%s: %s is empty", flag, source)
		}
	}
	token = strings.TrimSpace(token)
	if err := (failover.Access{Token: token}).Check(); err != nil {
		return "", usagef("%s does not hold a token: %w", source, err)
	}
	return token, nil
}

func readCredential(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(transform.NewReader(io.LimitReader(file, maxCredentialBytes), unicode.BOMOverride(transform.Nop)))
}

// advise adds what to do about a node that cannot be reached, trusted or convinced.
func advise(cfg client.Config, err error) error { return new(endpoint).advise(cfg, err) }

func (e *endpoint) advise(cfg client.Config, err error) error {
	status := 0
	if failed, ok := errors.AsType[*client.Error](err); ok {
		status = failed.Status
	} else if failed, ok := errors.AsType[remote.Error](err); ok {
		status = failed.Status
	} else { // such as a failure of the server that an import reads
		return err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	ca := fmt.Sprintf("--%s or %s", e.setting("ca"), e.variable("ca"))
	var advice string
	switch {
	case status == http.StatusUnauthorized && cfg.Token == "":
		advice = fmt.Sprintf("no token was given: put one in %s, or pass --%s; kvd init makes admin.token", e.variable(tokenSetting), e.setting("token-file"))
	case status == http.StatusUnauthorized:
		advice = "the token is mistyped, revoked, or another cluster's"
	case status == http.StatusForbidden && cfg.Token != "":
		advice = "an admin can see each token's rights with kvd token list"
	case misnamed:
		advice = "use a host that was given to kvd init, or add this one with kvd init --renew DIR HOST"
	case isInvalid && invalid.Reason == x509.Expired:
		advice = "check this machine's clock, or renew the certificate with kvd init --renew DIR"
	case untrusted && cfg.TLS == nil:
		advice = "name the cluster's ca.crt, which kvd init made, with " + ca
	case untrusted:
		advice = "the file that " + ca + " names is not this cluster's ca.crt"
	case errors.Is(err, http.ErrSchemeMismatch):
		advice = "that node has no credentials: begin its URL with http://, and leave out " + ca
	case errors.Is(err, failover.ErrNoAnswer):
		advice = "is a node running there, with that as its --http address?"
	default:
		return err
	}
	return fmt.Errorf("%w\n%s", err, advice)
}
