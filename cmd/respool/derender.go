package main

import (
	"bytes"
	"fmt"
	"os"

	"respool/api"
)

type derenderCommand struct {
	Request string `required:"" placeholder:"FILE" help:"The client's request, as JSON in any dialect."`
	Parser  string `placeholder:"FORMAT" help:"Parse the captured text as a raw format: ${formats}."`
	As      string `enum:"responses,chat,messages" default:"responses" help:"The dialect of the reply: ${enum}."`
	Stream  bool   `help:"Print the reply as server-sent events."`
}

func (c *derenderCommand) Run() error {
	request, err := os.ReadFile(c.Request)
	if err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	reply, err := api.Derendering{Request: request, Capture: os.Stdin, Parser: c.Parser, As: c.As, Stream: c.Stream}.Run()
	if err != nil {
		return err
	}
	if !bytes.HasSuffix(reply.Body, []byte("\n")) {
		reply.Body = append(reply.Body, '\n')
	}
	_, err = os.Stdout.Write(reply.Body)
	return err
}
