package gpu

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"respool/events"
)

// Discover lists the host's NVIDIA GPUs. Without nvidia-smi the error wraps
// exec.ErrNotFound.
func Discover(ctx context.Context) ([]events.GPU, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	// The name comes last, since it may contain a comma.
	const query = "--query-gpu=index,uuid,memory.used,memory.total,utilization.gpu,name"
	cmd := exec.CommandContext(ctx, "nvidia-smi", query, "--format=csv,noheader,nounits")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("run nvidia-smi: %w", err)
	}
	var gpus []events.GPU
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(line, ",", 6)
		if index := parseNumber(fields[0]); index != nil && len(fields) == 6 {
			gpus = append(gpus, events.GPU{
				Index: *index, UUID: strings.TrimSpace(fields[1]), Name: strings.TrimSpace(fields[5]),
				MemoryUsedMiB: parseNumber(fields[2]), MemoryTotalMiB: parseNumber(fields[3]), UtilizationPercent: parseNumber(fields[4]),
			})
		}
	}
	return gpus, nil
}

// parseNumber returns nil for "[N/A]" and its like.
func parseNumber(field string) *int {
	n, err := strconv.Atoi(strings.TrimSpace(field))
	if err != nil {
		return nil
	}
	return &n
}
