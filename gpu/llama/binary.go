package llama

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"respool/internal/provision/conda"
)

const (
	program = "llama-server"
	// build is the llama.cpp whose behaviour respool is tested against.
	build = "9222"
)

type accelerator string

const (
	cpu   accelerator = "cpu"
	cuda  accelerator = "cuda"
	metal accelerator = "metal"
)

func findAccelerator(ctx context.Context) accelerator {
	if runtime.GOOS == "darwin" && runtime.GOARCH == "arm64" {
		return metal
	}
	// nvidia-smi hangs on a broken driver, and is often there with no GPU.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", "-L")
	cmd.WaitDelay = time.Second
	if out, err := cmd.Output(); err == nil && bytes.HasPrefix(out, []byte("GPU ")) {
		return cuda
	}
	return cpu
}

// specs lists conda-forge's builds for the accelerator, best first.
func (a accelerator) specs() []string {
	switch a {
	case metal:
		return []string{"llama.cpp=" + build, "llama.cpp"}
	case cuda:
		return append([]string{"llama.cpp=" + build + "=cuda*", "llama.cpp=*=cuda*"}, cpu.specs()...)
	}
	return []string{"llama.cpp=" + build + "=cpu*", "llama.cpp=*=cpu*"}
}

// installedBinary returns "" if none was named and none is on PATH.
func installedBinary(named string) (string, error) {
	if named == "" {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
		return "", nil
	}
	path, err := exec.LookPath(named)
	if err != nil {
		return "", fmt.Errorf("find %s: %w", program, err)
	}
	return filepath.Abs(path)
}

func installBinary(ctx context.Context, accel accelerator, progress io.Writer) (string, error) {
	dir, err := conda.Install(ctx, conda.Package{
		Name:    fmt.Sprintf("llama.cpp-%s-%s", build, accel),
		Specs:   accel.specs(),
		Program: program,
	}, progress)
	if err != nil {
		return "", fmt.Errorf("no %s is on PATH: %w", program, err)
	}
	return filepath.Join(dir, program), nil
}
