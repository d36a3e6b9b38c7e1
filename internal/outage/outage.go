// Package outage names the states of Postgres and NATS in which respool cannot serve.
package outage

// A Cause is a sentence for clients and operators, without its full stop. It has nothing of a request or a host in it.
type Cause string

// The causes. None is for an error that no outage explains.
const (
	None               Cause = ""
	ReadOnly           Cause = "respool's database (Postgres) is read-only"
	DiskFull           Cause = "The disk of respool's database (Postgres) is full"
	TooManyConnections Cause = "respool's database (Postgres) is overloaded: it has too many connections"
	OutOfResources     Cause = "respool's database (Postgres) is overloaded: it is out of memory or another resource"
	Slow               Cause = "respool's database (Postgres) is overloaded: a query timed out or was blocked"
	NoPostgres         Cause = "respool cannot reach its database (Postgres)"
	PostgresLogin      Cause = "respool's database (Postgres) refuses its credentials"
	PoolerMode         Cause = "respool's database is behind a pooler in transaction mode, so its URL needs default_query_exec_mode=exec"
	NoNATS             Cause = "respool cannot reach its message bus (NATS)"
	NoAnswer           Cause = "No answer came over NATS in time"
	Interrupted        Cause = "respool was interrupted while it served the request"
)

// Error lets a cause be returned where it is known outright.
func (c Cause) Error() string { return string(c) }
