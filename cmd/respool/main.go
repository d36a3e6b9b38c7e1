// Command respool is the durable Responses API for self-hosted models. It holds
// flags and wiring, and no logic.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"respool/internal/report"
)

type cli struct {
	LogLevel slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error."`

	Serve     serveCommand     `cmd:"" help:"Run the API, a projector and a worker in one process."`
	API       apiCommand       `cmd:"" name:"api" help:"Run the API alone."`
	Projector projectorCommand `cmd:"" help:"Run a projector alone."`
	Worker    workerCommand    `cmd:"" help:"Run a worker alone. It needs NATS and no database."`
	Migrate   migrateCommand   `cmd:"" help:"Bring the database's schema up to date."`
	Keys      keysCommand      `cmd:"" help:"Manage API keys."`
	Status    statusCommand    `cmd:"" help:"Show the workers, partitions and queues."`
	Audit     auditCommand     `cmd:"" help:"Prove stored statuses from the raw deltas, or check a saved reply. Exits 1 on findings."`
	Rebuild   rebuildCommand   `cmd:"" help:"Restore response_items and the responses' rows from their logs."`
	Derender  derenderCommand  `cmd:"" help:"Turn a captured engine stream on standard input into the finished reply."`
}

func main() {
	var flags cli
	parser := kong.Must(&flags, kong.Name("respool"), kong.DefaultEnvars("RESPOOL"), helpVariables(),
		kong.Description("The durable Responses API for self-hosted models."))
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "respool: %v\nSee respool --help.\n", err)
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: flags.LogLevel}))); err != nil {
		if !errors.Is(err, report.ErrFindings) {
			fmt.Fprintln(os.Stderr, "respool:", err)
		}
		if _, ok := errors.AsType[couldNotRun](err); ok {
			os.Exit(exitCouldNotRun)
		}
		os.Exit(1)
	}
}
