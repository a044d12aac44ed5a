package cli

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/node"
)

func initCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init DIR [HOST...]",
		Short: "Create the credentials of a cluster",
		Long: `Create in DIR all that a cluster needs to be safe on a network: a secret for its
peers, a CA, an HTTPS certificate and an admin's token. No file is ever replaced.

Give each name or IP address at which clients will reach a node. With --renew, the
certificate is issued afresh, for the hosts that it had and any that you add.`,
		Example: `  kvd init creds 10.0.0.1 10.0.0.2 10.0.0.3
  kvd init creds '*.kvd.internal'
  kvd init --renew creds 10.0.0.4`,
		Args: argsAsInUse,
	}
	renew := cmd.Flags().Bool("renew", false, "issue DIR's certificate afresh, and keep all else")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir, hosts := args[0], args[1:]
		switch {
		case net.ParseIP(dir) != nil:
			return usagef("%s is an address; name the DIR to write to first", dir)
		case *renew:
			if err := credentials.Renew(dir, hosts); err != nil {
				return err
			}
			p.printf("Renewed %s. Copy it to each machine; a running node takes it up by itself.\n",
				screen.Text(filepath.Join(dir, credentials.NodeDir, credentials.HTTPSCertFile)))
			return nil
		case len(hosts) == 0:
			return usagef("HOST is missing; give each name or IP address at which clients will reach a node")
		}
		if err := credentials.Create(dir, hosts); err != nil {
			return err
		}
		p.printf("%s", nextSteps(dir, hosts))
		return nil
	}
	return cmd
}

func nextSteps(dir string, hosts []string) string {
	in := func(name string) string { return filepath.Join(dir, name) }
	// A wildcard names no machine.
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h string) bool { return strings.HasPrefix(h, "*") })
	if len(hosts) == 0 {
		hosts = []string{"HOST1", "HOST2"}
	}
	at := func(host, usual string) string {
		_, port, _ := net.SplitHostPort(usual)
		return net.JoinHostPort(host, port)
	}
	var serves strings.Builder
	var founders []string
	for _, host := range hosts[:min(len(hosts), node.DefaultReplicas)] {
		founders = append(founders, at(host, defaultPeerAddr))
	}
	for _, host := range hosts {
		fmt.Fprintf(&serves, "  kvd serve --data data --credentials %s --http %s --peer %s",
			credentials.NodeDir, shellWord(at(host, defaultHTTPAddr)), shellWord(at(host, defaultPeerAddr)))
		if len(founders) > 1 {
			serves.WriteString(" --join " + shellWord(strings.Join(founders, ",")))
		}
		serves.WriteString("\n")
	}
	return fmt.Sprintf(`Created:

%s
Copy %s to each machine, and there run one of these:

%s
The cluster forms when every node in the --join list has started. Then, from here:

  export KVD_URL=%s KVD_CA=%s KVD_TOKEN_FILE=%s
  kvd status
  kvd token create NAME --write BUCKET
`,
		screen.Table([][]string{
			{"", in(credentials.NodeDir), "secret: for the nodes"},
			{"", in(credentials.AdminTokenFile), "secret: allows everything"},
			{"", in(credentials.CAKeyFile), "secret: needed only for kvd init --renew"},
			{"", in(credentials.CACertFile), "public: for every client"},
		}),
		screen.Text(in(credentials.NodeDir)), &serves,
		shellWord("https://"+at(hosts[0], defaultHTTPAddr)), shellWord(in(credentials.CACertFile)), shellWord(in(credentials.AdminTokenFile)))
}

var plainWord = regexp.MustCompile(`^[\w./:@,-]+$`)

// shellWord quotes text for a command that people will paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(screen.Text(text), "'", `'\''`) + "'"
}
