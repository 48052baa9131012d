// Weir is a replicated commit log that speaks Kafka's protocol. Run `weir help` for its commands.
package main

import (
	"os"

	"github.com/weirlog/weir/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]...))
}
