package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"respool/api"
	"respool/cmd/respool/internal/app"
	"respool/events"
	"respool/gpu"
)

// decodeTimeout is how long an engine may take to decode token ids.
const decodeTimeout = time.Minute

type derenderCommand struct {
	Request      string `required:"" placeholder:"FILE" help:"The client's request, as JSON in any dialect."`
	Parser       string `placeholder:"FORMAT" help:"Parse the captured text as a raw format: ${formats}."`
	As           string `enum:"responses,chat,messages" default:"responses" help:"The dialect of the reply: ${enum}."`
	Stream       bool   `help:"Print the reply as server-sent events."`
	Engine       string `placeholder:"URL" help:"The llama-server, vLLM or SGLang that decodes a capture of token ids."`
	EngineKey    string `placeholder:"KEY" help:"The bearer token that the engine wants."`
	PromptTokens uint32 `placeholder:"N" help:"The length of the prompt, for the usage of a capture of token ids."`
}

func (c *derenderCommand) Run(ctx context.Context) error {
	request, err := os.ReadFile(c.Request)
	if err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	derendering := api.Derendering{
		Request: request, Capture: os.Stdin, Parser: c.Parser, As: c.As, Stream: c.Stream, PromptTokens: int(c.PromptTokens),
	}
	if c.Engine != "" {
		derendering.Decode = func(model string, ids []int) (events.Decoded, error) { return c.decode(ctx, model, ids) }
	}
	reply, err := derendering.Run()
	if err != nil {
		return err
	}
	if !bytes.HasSuffix(reply.Body, []byte("\n")) {
		reply.Body = append(reply.Body, '\n')
	}
	_, err = os.Stdout.Write(reply.Body)
	return err
}

// decode uses the engine's model of this name. If the engine has only one model, it uses that whatever its name.
func (c *derenderCommand) decode(ctx context.Context, name string, ids []int) (events.Decoded, error) {
	engine, err := gpu.New(gpu.Config{URL: c.Engine, Key: c.EngineKey, Timeout: decodeTimeout})
	if err != nil {
		return events.Decoded{}, errors.New("--engine: " + app.Redact(err.Error()))
	}
	offer, err := engine.Probe(ctx)
	if err != nil {
		return events.Decoded{}, fmt.Errorf("the engine at %s: %s", engine, app.Redact(err.Error()))
	}
	var names []string
	for _, model := range offer.Models {
		if model.Name == name || len(offer.Models) == 1 {
			return engine.Decode(ctx, model, ids), nil
		}
		names = append(names, model.Name)
	}
	return events.Decoded{}, fmt.Errorf("the request's model is %q, and the engine at %s has %q", name, engine, names)
}
