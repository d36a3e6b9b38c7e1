package main

import (
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"respool/cmd/respool/internal/completion"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"The shell: ${enum}."`
}

func (c *completionCommand) Run() error {
	script, err := completion.Script(c.Shell)
	if err == nil {
		_, err = os.Stdout.Write(script)
	}
	return err
}

type completeCommand struct {
	Words []string `arg:"" optional:"" sep:"none" help:"What has been typed after respool, up to the cursor."`
}

func (c *completeCommand) Run(ctx *kong.Context) error {
	_, err := fmt.Print(completion.Suggest(ctx.Model.Node, c.Words))
	return err
}
