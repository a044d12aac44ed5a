package settings

import (
	"strings"
	"testing"
)

var someNames = strings.Fields(`url ca pb r w to add ttl json type data name peer http keys yes token-file retry-for retry-window
	replicas replace insecure no-wait credentials log-level log-format max-siblings max-sibling-bytes max-value-bytes`)

func TestOnlyALikelyNameIsSuggested(t *testing.T) {
	for written, want := range map[string]string{
		"ulr": "url", "urls": "url", "jsno": "json", "dta": "data", "replcias": "replicas", "replica": "replicas", "R": "r",
		"Retry_Window": "retry-window", "retrywindow": "retry-window", "max-sibling": "max-siblings",
		"token": "token-file", "cred": "credentials", "max-value": "max-value-bytes", "data-dir": "data", "ca-file": "ca",

		"all": "", "prefix": "", "force": "", "x": "", "db": "", "tls": "", "raw": "", "rate": "", "port": "", "local": "",
		"address": "", "timeout": "", "file": "", "max": "", "log": "", "": "",
		// These would do the opposite.
		"secure": "", "wait": "",
	} {
		if got, found := Suggest(written, someNames); found != (want != "") || found && got != want {
			t.Errorf("%q suggests %q (%t), want %q", written, got, found, want)
		}
	}
}

func TestAVariableThatOnlyResemblesASettingIsNoError(t *testing.T) {
	environ := []string{"KVD_DB=x", "KVD_CI=1", "KVD_N=3", "KVD_SECURE=1", "KVD_RELEASE=2"}
	if unknown, err := Unknown(environ, someNames); err != nil || len(unknown) != len(environ) {
		t.Errorf("the unknown variables are %v (%v)", unknown, err)
	}
}
