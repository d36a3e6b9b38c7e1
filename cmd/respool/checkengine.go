package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"respool/cmd/respool/internal/app"
	"respool/cmd/respool/internal/enginecheck"
	"respool/projector/fold"
	"respool/projector/rawformat"
)

// The limits of --max-tokens. Below the first, no model could finish a call.
const (
	minCheckTokens = 16
	maxCheckTokens = 32768
)

// RESPOOL_MODEL and RESPOOL_PARSER are for serve, where they take other values.
type checkEngineCommand struct {
	URL           string        `arg:"" name:"url" help:"A running OpenAI-compatible engine, as http://127.0.0.1:8000."`
	Model         string        `env:"-" placeholder:"NAME" help:"The model to check, if the engine serves several."`
	EngineKey     string        `placeholder:"KEY" help:"The bearer token that the engine wants."`
	Parser        string        `env:"-" placeholder:"FORMAT" help:"Parse the model's text as a raw format: ${formats}."`
	Only          []string      `env:"-" placeholder:"CHECK" help:"Run only these checks, or groups of them: ${check_groups}."`
	MaxCuts       int           `env:"-" default:"64" help:"The most budgets, or breaks of the stream, that one check tries."`
	MaxTokens     int           `env:"-" default:"256" help:"The budget of a reply that should end by itself. Raise it for a model that always thinks."`
	TimeLimit     time.Duration `env:"-" default:"15m" help:"How long the whole battery may take. Checks that it cuts off are untested."`
	EngineTimeout time.Duration `default:"2m" help:"How long the engine may go without output during a generation."`
	JSON          bool          `help:"Print JSON."`
}

func (*checkEngineCommand) Help() string {
	return "It sends the engine a few hundred short requests, one at a time, and needs no Postgres or NATS.\n\n" +
		"The exit status is 0 if nothing false was found, 1 if respool would claim something false on this engine and model, " +
		"and 2 if the battery could not be run."
}

func (c *checkEngineCommand) Run(ctx context.Context) error {
	config := enginecheck.Config{
		URL: c.URL, Key: c.EngineKey, Model: c.Model, Parser: strings.ToLower(strings.TrimSpace(c.Parser)), Only: c.Only,
		MaxCuts: c.MaxCuts, MaxTokens: c.MaxTokens, TimeLimit: c.TimeLimit, EngineTimeout: c.EngineTimeout,
		FoldVersion: fold.Newest,
	}
	if err := validateCheck(config); err != nil {
		return couldNotRun{err}
	}
	err := enginecheck.Run(ctx, config, &enginecheck.Output{To: os.Stdout, JSON: c.JSON})
	if err == nil || isVerdict(err) {
		return err
	}
	return couldNotRun{errors.New(app.Redact(err.Error()))}
}

func validateCheck(c enginecheck.Config) error {
	_, notPort := strconv.Atoi(c.URL)
	switch {
	case notPort == nil:
		return fmt.Errorf("check-engine takes a URL, as http://127.0.0.1:%s", c.URL)
	case c.Parser != "" && !slices.Contains(rawformat.Names(), c.Parser):
		return fmt.Errorf("--parser %q: the formats are %s", c.Parser, strings.Join(rawformat.Names(), ", "))
	case c.MaxCuts < 1:
		return errors.New("--max-cuts must be at least 1")
	case c.MaxTokens < minCheckTokens || c.MaxTokens > maxCheckTokens:
		return fmt.Errorf("--max-tokens must be between %d and %d", minCheckTokens, maxCheckTokens)
	case c.TimeLimit <= 0 || c.EngineTimeout <= 0:
		return errors.New("--time-limit and --engine-timeout must be positive")
	}
	return nil
}
