package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"respool/events"
	"respool/gpu/llama"
	"respool/internal/chatstream"
)

// realEngine compares going through respool with going straight to the same llama-server.
func realEngine(ctx context.Context, b *bench) error {
	const tokens, pairs = 64, 15
	// As on a GPU host, the engine does not take every core.
	threads := strconv.Itoa(max(runtime.NumCPU()/2, 1))
	server, err := llama.Prepare(ctx, llama.Config{
		Model: llama.FallbackModel, Slots: 1, Args: []string{"--threads", threads}, Progress: os.Stderr,
	})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop(server.Run(ctx))
	}()
	defer func() {
		stop(nil)
		<-stopped
	}()
	through, _, err := b.launchRespool(ctx, "--engine", server.URL(), "--engine-key", server.Key())
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	body := fmt.Sprintf(`{"model":%q,"stream":true,"stream_options":{"include_usage":true},"max_tokens":%d,
		"temperature":0,"ignore_eos":true,
		"messages":[{"role":"user","content":"Write a long story about a lighthouse keeper."}]}`, server.Name(), tokens)
	var (
		rates  [2][]float64
		ratios []float64
	)
	for i := range 2 * pairs {
		way := (i + 1) / 2 % 2 // each goes first in every other pair
		began := time.Now()
		got, err := countTokens(ctx, []string{server.URL(), through.url}[way], server.Key(), body)
		if err != nil || got != tokens {
			return cmp.Or(err, fmt.Errorf("got %d tokens of %d", got, tokens))
		}
		rates[way] = append(rates[way], tokens/time.Since(began).Seconds())
		if i%2 == 1 {
			ratios = append(ratios, 100*(rates[1][i/2]/rates[0][i/2]-1))
		}
	}
	direct, relayed := quantile(rates[0], 0.5), quantile(rates[1], 0.5)
	fmt.Printf("llama-server with %s, threads %s: %.1f tokens/s direct, %.1f through respool\n", server.Name(), threads, direct, relayed)
	fmt.Printf("difference within a pair: median %+.1f%%, quartiles %+.1f%% and %+.1f%%\n",
		quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75))
	return nil
}

func countTokens(ctx context.Context, url, key, body string) (tokens int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	reply, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	closed := chatstream.Read(reply.Body, func(d events.Delta) {
		if d.Usage != nil {
			tokens = d.Usage.OutputTokens
		}
	})
	if closed != events.CloseDone {
		return 0, errors.New("the stream did not end with [DONE]: " + reply.Status)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return tokens, err
}
