package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

type versionCommand struct{}

func (*versionCommand) Run() error {
	_, err := fmt.Println(version())
	return err
}

// version is the tag or the commit that Go stamped in, and "(devel)" for a build
// that had no repository to look at.
func version() string {
	stamp := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		stamp = info.Main.Version
	}
	return fmt.Sprintf("respool %s %s %s/%s", stamp, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
