package app

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"respool/events"
	"respool/internal/pause"
)

// welcome prints a command to try, once that command would work.
func (p *process) welcome(ctx context.Context, address net.Addr) {
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		address = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}
	}
	for pause.For(ctx, 50*time.Millisecond) {
		models, _ := p.worker.Announced()
		if len(models) == 0 || p.readiness(ctx) != nil {
			continue
		}
		body := events.JSON(struct {
			Model           string `json:"model"`
			Input           string `json:"input"`
			MaxOutputTokens int    `json:"max_output_tokens"`
		}{models[0].Name, "Why is the sea salty? Answer in one sentence.", 512})
		fmt.Printf("\nrespool is serving %q at http://%s/v1. Try:\n\n  curl http://%[2]s/v1/responses -H 'Content-Type: application/json' -d '%s'\n\n",
			models[0].Name, address, strings.ReplaceAll(string(body), "'", `'\''`))
		return
	}
}
