// Command respool-bench measures what durability costs. It sends the same loads through
// a bare reverse proxy, through respool serve and through any other server, and
// checks every token that comes back. It reads CPU and memory from /proc.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Parts    []string          `arg:"" optional:"" enum:"single,paced,unpaced,short,replay,readers,disk,scale,idle,llama,soak" help:"What to measure: ${enum}. Default: all but soak."`
	Binary   string            `default:"bin/respool" help:"The respool to measure."`
	Engine   string            `default:"127.0.0.1:8790" help:"Where the synthetic engine listens. It serves Chat Completions and Responses."`
	Peer     map[string]string `placeholder:"NAME=URL" help:"Another Responses server, on loopback, whose upstream is the synthetic engine."`
	PeerPID  map[string]int    `name:"peer-pid" placeholder:"NAME=PID" help:"The process whose tree's CPU is counted for that peer."`
	Model    map[string]string `name:"peer-model" placeholder:"NAME=MODEL" help:"What that peer calls the engine's model."`
	Rounds   int               `default:"3" help:"How often each load runs. Each figure is the median of its rounds."`
	Duration time.Duration     `default:"5s" help:"The length of one round."`
	Soak     time.Duration     `default:"10m" help:"The length of the soak."`
	Profile  string            `placeholder:"FILE" help:"Write a CPU profile of respool during its last round here."`
	Proxy    string            `hidden:"" help:"Be the reverse proxy, on this address."`
}

func main() {
	var o options
	kong.Parse(&o, kong.Name("bench"))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, &o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o *options) error {
	if o.Proxy != "" {
		return serveProxy(ctx, o.Proxy, o.Engine)
	}
	stopEngine, err := startEngine(o.Engine)
	if err != nil {
		return err
	}
	defer stopEngine()
	parts := map[string]func(context.Context, *bench) error{
		"single": single, "paced": paced, "unpaced": unpaced, "short": short,
		"replay": replay, "readers": readers, "disk": disk, "scale": scale, "idle": idle, "llama": realEngine, "soak": soak,
	}
	if len(o.Parts) == 0 {
		o.Parts = []string{"single", "paced", "unpaced", "short", "replay", "readers", "disk", "scale", "idle", "llama"}
	}
	for _, name := range o.Parts {
		// Each part has fresh servers, so that none inherits another's tables or heap.
		b := &bench{options: o}
		err := b.start(ctx)
		if err == nil {
			err = parts[name](ctx, b)
		}
		b.stop()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Println()
	}
	return nil
}
