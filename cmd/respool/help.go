package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	"respool/cmd/respool/internal/app"
	"respool/cmd/respool/internal/client"
	"respool/cmd/respool/internal/enginecheck"
	"respool/gpu/llama"
	"respool/projector/rawformat"
)

func helpVariables() kong.Vars {
	return kong.Vars{
		"formats": strings.Join(rawformat.Names(), ", "), "default_model": llama.DefaultModel, "data_dir": app.DefaultDataDir(),
		"default_url": client.DefaultURL, "version": version(), "check_groups": strings.Join(enginecheck.Groups(), ", "),
	}
}

// groupNATS moves NATS's flags to a help group of their own. A tag cannot, since
// the one on app.Process applies to all of its fields.
func groupNATS(parser *kong.Kong) error {
	for _, command := range parser.Model.Children {
		for _, flag := range command.Flags {
			if strings.HasPrefix(flag.Name, "nats-") {
				flag.Group = &kong.Group{Key: "NATS:", Title: "NATS:"}
			}
		}
	}
	return nil
}

// printHelp ends with the examples, which are then what is left on the screen.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	if err := kong.DefaultHelpPrinter(options, ctx); err != nil {
		return err
	}
	text := "\nExamples:\n"
	for _, e := range examples[commandName(ctx.Selected())] {
		text += fmt.Sprintf("  # %s\n  %s\n", e.purpose, e.line)
	}
	_, err := fmt.Fprint(ctx.Stdout, text)
	return err
}

// commandName is what follows "respool" to name a command, as "keys list".
func commandName(node *kong.Node) string {
	if node == nil {
		return ""
	}
	return node.Path()
}

type helpCommand struct {
	Command []string `arg:"" optional:"" help:"The command."`
}

func (c *helpCommand) Run() error {
	if _, err := newParser(&cli{}).Parse(append(c.Command, "--help")); err != nil {
		return couldNotRun{usageError(err)}
	}
	return nil
}

// usageError points to the help of the command that was meant.
func usageError(err error) error {
	command := "respool"
	if failure, ok := errors.AsType[*kong.ParseError](err); ok && failure.Context != nil {
		command = strings.TrimSpace(command + " " + commandName(failure.Context.Selected()))
	}
	// A URL that has lost its flag is repeated as an unexpected argument.
	return fmt.Errorf("%s\nSee %s --help", app.Redact(err.Error()), command)
}
