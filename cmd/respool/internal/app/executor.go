package app

import (
	"respool/internal/executor"
	"respool/internal/executor/mcpclient"
	"respool/internal/mcpallow"
)

// executorParts returns the process's executor, or nothing if it is to have none.
func (p *process) executorParts() ([]part, error) {
	role := p.executorRole()
	if role == nil || (p.API != nil && p.API.NoExecutor) {
		return nil, nil
	}
	allow, err := mcpallow.Parse(role.MCPAllow)
	if err != nil || len(allow) == 0 {
		return nil, err
	}
	e := executor.New(executor.Config{
		// The process's worker has its plain name.
		Name: p.name + "-tools", Store: p.store, Bus: p.bus, Log: p.log, Metrics: p.metrics,
		Client: mcpclient.Config{Allow: allow, Timeout: role.MCPTimeout, MaxResultBytes: role.MCPMaxResult << 10},
		Slots:  role.MCPConcurrency, DrainTimeout: p.DrainTimeout,
	})
	return []part{e.Run}, nil
}
