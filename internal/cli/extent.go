package cli

import (
	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/cli/settings"
)

// An extent says from which end a list is printed, and how far.
type extent struct {
	order settings.Choice
	limit int
}

func (e *extent) addFlags(cmd *cobra.Command) {
	e.order = settings.Choice{Word: "asc", Of: []string{"asc", "desc"}}
	cmd.Flags().Var(&e.order, "order", "the `ORDER`: asc, or desc to start from the end")
	cmd.Flags().IntVar(&e.limit, "limit", 0, "print only the first `N`")
}

func (e *extent) check(cmd *cobra.Command) error {
	if cmd.Flags().Changed("limit") && e.limit < 1 {
		return usagef("--limit must be at least 1")
	}
	return nil
}

func (e *extent) descending() bool { return e.order.Word == "desc" }
