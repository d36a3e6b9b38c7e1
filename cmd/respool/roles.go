package main

import (
	"context"
	"log/slog"
	"strings"

	"github.com/alecthomas/kong"

	"respool/gpu/llama"
	"respool/internal/app"
	"respool/projector/rawformat"
)

func helpVariables() kong.Vars {
	return kong.Vars{
		"formats": strings.Join(rawformat.Names(), ", "), "default_model": llama.DefaultModel, "data_dir": app.DefaultDataDir(),
	}
}

type serveCommand struct {
	app.Process
	app.Database
	app.DataDir
	app.APIRole
	app.ProjectorRole
	app.WorkerRole
}

func (c *serveCommand) Run(ctx context.Context, log *slog.Logger) error {
	return app.Run(ctx, log, app.Config{
		Process: c.Process, Database: c.Database, DataDir: &c.DataDir, API: &c.APIRole, Projector: &c.ProjectorRole, Worker: &c.WorkerRole,
	})
}

type apiCommand struct {
	app.Process
	app.Database
	app.APIRole
}

func (c *apiCommand) Run(ctx context.Context, log *slog.Logger) error {
	return app.Run(ctx, log, app.Config{Process: c.Process, Database: c.Database, API: &c.APIRole})
}

type projectorCommand struct {
	app.Process
	app.Database
	app.ProjectorRole
}

func (c *projectorCommand) Run(ctx context.Context, log *slog.Logger) error {
	return app.Run(ctx, log, app.Config{Process: c.Process, Database: c.Database, Projector: &c.ProjectorRole})
}

type workerCommand struct {
	app.Process
	app.WorkerRole
}

func (c *workerCommand) Run(ctx context.Context, log *slog.Logger) error {
	return app.Run(ctx, log, app.Config{Process: c.Process, Worker: &c.WorkerRole})
}
