package rig

import (
	"context"
	"sync"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/nats"
	"github.com/testcontainers/testcontainers-go/modules/postgres"

	"respool/internal/testkit"
)

var dockerAnswers = sync.OnceValue(func() (answers bool) {
	// The library panics when it finds no Docker host.
	defer func() { answers = recover() == nil && answers }()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return false
	}
	defer provider.Close()
	return provider.Health(ctx) == nil
})

func inContainer(container, local testkit.Launcher) testkit.Launcher {
	return func(ctx context.Context) (string, func(), error) {
		if dockerAnswers() {
			return container(ctx)
		}
		return local(ctx)
	}
}

func postgresContainer(ctx context.Context) (string, func(), error) {
	container, err := postgres.Run(ctx, "postgres:17-alpine", postgres.BasicWaitStrategies())
	stop := func() { _ = testcontainers.TerminateContainer(container) }
	if err != nil {
		return "", stop, err
	}
	url, err := container.ConnectionString(ctx, "sslmode=disable")
	return url, stop, err
}

func natsContainer(ctx context.Context) (string, func(), error) {
	container, err := nats.Run(ctx, "nats:2-alpine")
	stop := func() { _ = testcontainers.TerminateContainer(container) }
	if err != nil {
		return "", stop, err
	}
	url, err := container.ConnectionString(ctx)
	return url, stop, err
}
