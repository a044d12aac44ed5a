package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// An etagFlag is --if-match. It refuses an empty ETag, which is what a script passes after a read that failed.
type etagFlag string

func (f *etagFlag) String() string { return string(*f) }
func (f *etagFlag) Type() string   { return "string" }

func (f *etagFlag) Set(text string) error {
	if strings.Trim(text, `" `) == "" {
		return usagef("the ETag is empty; kvd get --etag prints a key's")
	}
	*f = etagFlag(text)
	return nil
}

func (f *etagFlag) define(cmd *cobra.Command) {
	cmd.Flags().Var(f, "if-match", "only if the key's value has this `ETAG`, or with '*' if it has any value")
}
