//go:build clients

// Package clients runs real client programs and the examples against the built
// binary, with a scripted engine. scripts/clients installs them and runs these tests.
package clients

import (
	"fmt"
	"os"
	"testing"

	"respool/integration/internal/rig"
)

// prepared is the folder in which scripts/clients has put the programs and their packages.
var prepared = os.Getenv("RESPOOL_TEST_CLIENTS")

func TestMain(m *testing.M) {
	if prepared == "" {
		fmt.Fprintln(os.Stderr, "run these tests with scripts/clients, which installs the clients")
		os.Exit(1)
	}
	rig.Main(m)
}
