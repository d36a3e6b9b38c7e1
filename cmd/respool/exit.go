package main

import (
	"errors"
	"fmt"
	"os"

	"respool/cmd/respool/internal/client"
	"respool/internal/report"
)

const (
	exitCouldNotRun = 2
	// exitInterrupted is what a shell reports after Ctrl-C.
	exitInterrupted = 130
)

// couldNotRun marks the failure of a command whose exit status 1 is a verdict.
type couldNotRun struct{ error }

// isVerdict reports an error that the command has put in words already.
func isVerdict(err error) bool {
	return errors.Is(err, report.ErrFindings) || errors.Is(err, client.ErrNotCompleted)
}

func checked(err error) error {
	if err == nil || isVerdict(err) || errors.Is(err, client.ErrDetached) {
		return err
	}
	return couldNotRun{err}
}

// conclude prints what is left to say, and gives the exit status.
func conclude(err error) int {
	switch {
	case err == nil:
		return 0
	case isVerdict(err):
		return 1
	case errors.Is(err, client.ErrDetached):
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "respool:", err)
	if _, ok := errors.AsType[couldNotRun](err); ok {
		return exitCouldNotRun
	}
	return 1
}
