// Command kvd runs nodes of the kvd key/value store, and manages their cluster.
package main

import "github.com/kvd/kvd/internal/cli"

func main() {
	cli.Main()
}
