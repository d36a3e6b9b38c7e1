package rig

import (
	"testing"

	"respool/internal/testkit"
)

// A Fleet is a database and a NATS namespace, on which processes can be started.
type Fleet struct {
	DatabaseURL, NATSURL, Namespace string

	t      testing.TB
	binary Binary
}

// NewFleet makes an empty fleet whose processes run the current binary.
func NewFleet(t testing.TB) *Fleet {
	return &Fleet{DatabaseURL: testkit.Database(t), NATSURL: testkit.NATS(t), Namespace: testkit.Name(), t: t, binary: current}
}

// Using returns a fleet on the same database and namespace, whose Start and Run use another binary.
func (f *Fleet) Using(binary Binary) *Fleet {
	other := *f
	other.binary = binary
	return &other
}

// Args returns the command line of serve, api, projector, worker or executor.
func (f *Fleet) Args(role string, flags ...string) []string {
	args := []string{role, "--nats-url", f.NATSURL, "--nats-namespace", f.Namespace}
	if role != "worker" {
		args = append(args, "--database-url", f.DatabaseURL)
	}
	return append(args, flags...)
}

// Start starts a role and waits until it is ready.
func (f *Fleet) Start(role string, flags ...string) *Process {
	f.t.Helper()
	p := f.binary.launch(f.t, nil, f.Args(role, flags...)...)
	p.AwaitReady()
	return p
}

// Run runs a command that reads the fleet's database.
func (f *Fleet) Run(args ...string) Result {
	f.t.Helper()
	return f.binary.run(f.t, "", append(args, "--database-url", f.DatabaseURL)...)
}
