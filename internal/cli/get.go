package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/riakjson"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

func getCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get BUCKET KEY",
		Short: "Print a key's value",
		Long: `Print a key's value: to a file or a pipe, exactly its bytes.
A counter, set or map is printed as JSON.

A key with siblings has no one value, so get lists them and fails. Choose one
with --sibling, or see all with --json. A put then replaces them all.

--etag prints what put and delete take as --if-match. A script that changes a value
gets the ETag first and the value second, so that a write between the two fails its put.`,
		Example: `  kvd get demo greeting
  kvd get photos cat > cat.jpg
  kvd get --type carts eu ada --json`,
	}
	var t target
	var sibling int
	var asJSON, etag bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		if cmd.Flags().Changed("sibling") && sibling < 1 {
			return usagef("--sibling counts from 1")
		}
		if etag && (asJSON || sibling > 0) {
			return usagef("--etag prints only the ETag of all the key's values, so it takes neither --json nor --sibling")
		}
		found, err := c.Get(ctx, t.bucket(args[0]).Key(args[1]))
		switch {
		case err != nil:
			return err
		case etag:
			p.printf("%s\n", found.ETag)
			return nil
		case sibling > len(found.Values):
			return fmt.Errorf("%s has only %s", found.Key, screen.Count(len(found.Values), "value"))
		case sibling > 0:
			found.Values = found.Values[sibling-1 : sibling]
		}
		if asJSON {
			return printLine(p, backup.RecordOf(found))
		}
		for i := range found.Values {
			if err := showDatatype(&found.Values[i]); err != nil {
				return fmt.Errorf("cannot show %s: %w", found.Key, err)
			}
		}
		switch {
		case len(found.Values) > 1:
			return fmt.Errorf("%s has %d siblings; choose one with --sibling N, or see all with --json\n%s", found.Key, len(found.Values), siblingTable(found.Values))
		case isTerminal(p.stdout.to):
			p.printf("%s", forTerminal(string(found.Values[0].Data)))
			return nil
		}
		_, err = p.stdout.Write(found.Values[0].Data)
		return err
	})
	t.addBucketFlags(p, cmd, 2)
	cmd.Flags().IntVar(&sibling, "sibling", 0, "print only sibling `N`; 1 is the oldest")
	cmd.Flags().BoolVar(&etag, "etag", false, "print the value's ETag instead of the value")
	quorumFlag(cmd, &t.options.R, "r", "the `QUORUM` of nodes that must answer")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print all values and their metadata, as a line of kvd export")
	return cmd
}

// showDatatype turns the opaque bytes of a data type into a line of JSON, and leaves any other value alone.
func showDatatype(v *client.Value) error {
	content := &object.Content{Value: v.Data, MediaType: v.ContentType}
	if !datatype.IsPortable(content) {
		return nil
	}
	value, err := datatype.ValueOf(content)
	if err != nil {
		return err
	}
	v.Data, err = riakjson.AppendValue(nil, value)
	v.Data = append(v.Data, '\n')
	return err
}

func siblingTable(values []client.Value) string {
	var rows [][]string
	for i, v := range values {
		rows = append(rows, []string{fmt.Sprint(i + 1), v.Modified.Format(time.RFC3339), screen.Bytes(int64(len(v.Data))), fmt.Sprintf("%.40s", v.Data)})
	}
	return screen.Table(rows)
}

// forTerminal keeps lines and tabs, and escapes whatever else could steer the terminal.
func forTerminal(value string) string {
	var shown strings.Builder
	for line := range strings.Lines(value) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = screen.Text(cell)
		}
		shown.WriteString(strings.Join(cells, "\t") + "\n")
	}
	return shown.String()
}
